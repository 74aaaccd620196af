"""A recurrent network over the sites in order, after Carrasquilla et al. (2019): one layer of gated units."""

from torch import Tensor, nn

from qdist.devices import precision, without_tf32
from qdist.models.records.autoregressive import Autoregressive, AutoregressiveSettings
from qdist.schema.space import RecordSpace


class Rnn(Autoregressive):
    settings_type = AutoregressiveSettings

    def __init__(self, space: RecordSpace, settings: AutoregressiveSettings) -> None:
        super().__init__(space, settings)
        self.recurrent = nn.GRU(settings.width, settings.width, batch_first=True)

    def hidden_matrices(self) -> list[nn.Parameter]:
        return [parameter for parameter in self.recurrent.parameters() if parameter.ndim == 2]

    def all_sites(self, hidden: Tensor) -> Tensor:
        return self._recur(hidden, None)[0]

    def start(self, shots: int) -> Tensor:
        return self.positions.new_zeros(1, shots, self.settings.width)

    def next_site(self, hidden: Tensor, memory: Tensor, site: int) -> Tensor:
        hidden, memory[:] = self._recur(hidden, memory)
        return hidden

    def _recur(self, hidden: Tensor, memory: Tensor | None) -> tuple[Tensor, Tensor]:
        if hidden.is_cpu:
            return self.recurrent(hidden, memory)
        # Asked for bfloat16, cuDNN takes float16, in which small gradients vanish.
        with precision(hidden.device, bfloat16=False), without_tf32():
            return self.recurrent(hidden.float(), memory)
