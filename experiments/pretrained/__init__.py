"""The figures of the presets `pretrained` and `finetune` in `docs/results.md`."""
