"""Passes tensors and a model with tied weights through safetensors."""

import torch
from safetensors import safe_open
from safetensors.torch import load, load_file, load_model, save, save_file, save_model

dtypes = torch.bool, torch.uint8, torch.int64, torch.float16, torch.bfloat16, torch.float32, torch.float8_e4m3fn
tensors = {str(dtype): torch.arange(15).view(3, 5).to(dtype) for dtype in dtypes}
tensors.update(scalar=torch.tensor(2.5), empty=torch.empty(0, 2))
save_file(tensors, "tensors.safetensors")

for loaded in load_file("tensors.safetensors"), load(save(tensors)), torch.load("tensors.safetensors"):
    for name, tensor in tensors.items():
        assert (loaded[name].dtype, loaded[name].shape) == (tensor.dtype, tensor.shape)
        assert loaded[name].tolist() == tensor.tolist()

with safe_open("tensors.safetensors", "pt") as file:
    assert file.get_slice("torch.float32")[1:, 2].tolist() == [7, 12]
    file.get_tensor("scalar").zero_()
assert load_file("tensors.safetensors")["scalar"] == 2.5


def tied():
    model = torch.nn.Sequential(torch.nn.Linear(3, 3), torch.nn.Linear(3, 3))
    model[1].weight = model[0].weight
    return model


first, second = tied(), tied()
save_model(first, "model.safetensors")
load_model(second, "model.safetensors")
assert len(load_file("model.safetensors")) == 3
assert torch.equal(first(torch.ones(3)), second(torch.ones(3)))
