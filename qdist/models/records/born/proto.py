import numpy as np, torch
from qdist.models.records.base import *
from qdist.models.records.born.network import *
from qdist.models.records.born.symmetric import *
from qdist.mps.sparse_likelihood import *
from qdist.settings import Settings
class S(Settings):
    members:int=1
    width:int=32
    depth:int=2
    channels:int=16
    bond:int=24
    dropout:float=0
class Proto(RecordModel):
    settings_type=S
    def __init__(s,space,st):
        super().__init__(space,st)
        s.network=ChainNetwork(space,st.members,st.width,st.depth,st.channels)
        s.head=SymmetricTensors(space.sites,st.members,st.width,st.bond,False)
        w,v=np.linalg.eigh(space.povm.effects(space.sites))
        s.bras=torch.tensor(np.sqrt(w[...,1:])*v[...,1].conj()).to(torch.complex64)
    @classmethod
    def training_defaults(c,space,st,shots): return dict(batch=2048,group=256,steps=1000,validate_every=100,average=0.99)
    def prepare(s,c): s.network.features.prepare(c)
    def hidden_matrices(s): return [p for n,p in s.named_parameters() if p.ndim==3 and any(k in n for k in os.environ.get('MUON','up.,down.,hidden.,output.').split(','))]
    def reduced(s,c): return s.head(torch.nn.functional.dropout(s.network(c),s.settings.dropout,s.training))
    def loss(s,b):
        r=s.reduced(b.conditions);E=s.settings.members
        w=sparse_log_weights(s.head.values(r),s.head.pattern,s.bras,b.records.repeat(E,1,1),s.head.mixture)
        return (s.head.log_norms(r)[:,None]-w).view(E,*b.records.shape[:2]).mean(0)
    def sample(s,c,n,g): pass
