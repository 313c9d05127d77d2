"""Builds a tiny GPT-2 and Llama, saves and reloads them, and prints what each generates, as JSON."""

import json

import torch
from transformers import AutoModelForCausalLM, GPT2Config, LlamaConfig

COMMON = {"vocab_size": 50, "bos_token_id": 1, "eos_token_id": None, "pad_token_id": 0, "initializer_range": 0.3}
CONFIGS = {
    "gpt2": GPT2Config(n_embd=32, n_layer=2, n_head=4, n_positions=32, **COMMON),
    "llama": LlamaConfig(
        hidden_size=32,
        intermediate_size=48,
        num_hidden_layers=2,
        num_attention_heads=4,
        num_key_value_heads=2,
        **COMMON,
    ),
}
PROMPTS = torch.tensor([[5, 9, 14, 3, 27], [0, 0, 8, 41, 2]])


def exercise(model):
    def generate(prompts, **options):
        return model.generate(prompts, attention_mask=prompts != 0, max_new_tokens=8, **options).tolist()

    return {
        "logits": model(PROMPTS[:1]).logits[0, -1].tolist(),
        "padded": generate(PROMPTS),
        "unpadded": generate(PROMPTS[1:, 2:])[0],
        "uncached": generate(PROMPTS[:1], use_cache=False)[0],
    }


results = {}
for name, config in CONFIGS.items():
    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_config(config).eval()
    model.save_pretrained(f"{name}-safetensors")
    config.save_pretrained(f"{name}-bin")
    torch.save(model.state_dict(), f"{name}-bin/pytorch_model.bin")
    results[name] = {"built": exercise(model)}
    for kind in "safetensors", "bin":
        results[name][kind] = exercise(AutoModelForCausalLM.from_pretrained(f"{name}-{kind}"))
print(json.dumps(results))
