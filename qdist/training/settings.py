"""The `train.*` settings. A model supplies its own defaults over these."""

from pathlib import Path
from typing import Any, Literal

from pydantic import Field, model_validator

from qdist.files import read_json
from qdist.settings import Settings

MAY_CHANGE = {"steps", "accumulate", "zero", "deepspeed", "fringes"}
"""When a run is resumed. Three say only how a step is computed; of the fringes, those that were found must stay."""
_OWN_KEYS = {"optimizer", "scheduler", "fp16", "bf16", "gradient_clipping", "gradient_accumulation_steps"}
_OWN_KEYS |= {"train_batch_size", "train_micro_batch_size_per_gpu"}


class Training(Settings):
    steps: int = Field(2000, ge=1)
    batch: int = Field(256, ge=1, le=1 << 24)
    """Shots a step, over all ranks together."""
    group: int = Field(16, ge=1)
    """Shots of one condition that stay together in a batch."""
    accumulate: int = Field(1, ge=1, le=4096)
    """Each rank takes its share of a batch in so many parts, which saves memory."""
    optimizer: Literal["muon", "adamw"] = "muon"
    learning_rate: float = Field(4e-3, gt=0)
    schedule: Literal["plateau", "cosine"] = "plateau"
    epsilon: float = Field(1e-8, gt=0)
    """AdamW's."""
    weight_decay: float = Field(0.05, ge=0)
    clip: float = Field(1.0, ge=0)
    """The largest gradient norm; 0 for none."""
    average: float = Field(0.995, ge=0, lt=1)
    """Decay of the moving average of the weights, which is what is validated and kept."""
    validation: float = Field(0.1, gt=0, le=0.5)
    """The share of training conditions held out, or of shots where there are under four conditions."""
    folds: int = Field(0, ge=0, le=20)
    """Of a cross-validation over the conditions, after which the model is fitted to them all. Chosen for few."""
    fringes: int = Field(6, ge=0, le=32)
    """The most frequencies to look for along each swept condition, whose sines and cosines the model then sees."""
    validate_every: int = Field(200, ge=1)
    """Steps between validations; each also writes a checkpoint."""
    log_every: int = Field(20, ge=1)
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    """`auto` is bfloat16 on a GPU that has it, and float32 on a CPU. The weights are always float32."""
    zero: int = Field(0, ge=0, le=3)
    """The ZeRO stage. Above 0 the optimizer is AdamW."""
    deepspeed: dict[str, Any] = {}  # noqa: RUF012 (pydantic copies it)
    """More of DeepSpeed's own config, or the path of a JSON file of it."""
    seed: int = Field(0, ge=0)

    @model_validator(mode="before")
    @classmethod
    def _with_deepspeed_config(cls, given: Any) -> Any:
        if not isinstance(given, dict) or not (config := given.get("deepspeed")):
            return given
        config = read_json(Path(config).expanduser()) if isinstance(config, str | Path) else config
        if not isinstance(config, dict) or not isinstance(zero := config.get("zero_optimization", {}), dict):
            raise ValueError("train.deepspeed must be a JSON object, as DeepSpeed's configs are")
        for key in set(config) & _OWN_KEYS:
            raise ValueError(f"qdist sets {key} from its train.* settings; take it out of train.deepspeed")
        return {"zero": zero.get("stage", 0)} | given | {"deepspeed": config}

    @property
    def groups(self) -> int:
        return max(1, self.batch // self.group)
