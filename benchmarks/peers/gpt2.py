"""Hugging Face's GPT-2 at the given shape, without dropout and with torch's own GELU: seconds a step, and to draw."""

import json
import sys
import time

import torch
from transformers import GPT2Config, GPT2LMHeadModel

sites, tokens, width, layers, heads, batch, shots = json.load(sys.stdin)
quick = {"resid_pdrop": 0, "embd_pdrop": 0, "attn_pdrop": 0, "activation_function": "gelu"}
shape = {"vocab_size": tokens + 1, "n_positions": sites + 1, "n_embd": width, "n_layer": layers, "n_head": heads}
model = GPT2LMHeadModel(GPT2Config(**shape, **quick, bos_token_id=tokens, eos_token_id=None))
optimizer, records, steps = torch.optim.AdamW(model.parameters(), fused=True), torch.randint(tokens, (batch, sites)), []
for _ in range(5):
    start = time.perf_counter()
    optimizer.zero_grad()
    model(records, labels=records, use_cache=False).loss.backward()
    optimizer.step()
    steps.append(time.perf_counter() - start)
first, start = torch.full((shots, 1), tokens), time.perf_counter()
drawn = model.eval().generate(
    first, attention_mask=torch.ones_like(first), do_sample=True, top_k=0, max_new_tokens=sites
)
assert drawn.shape == (shots, sites + 1)
print(json.dumps([min(steps), time.perf_counter() - start]))
