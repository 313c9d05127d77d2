"""Trains a small convolutional network on 8x8 images of handwritten digits, and evaluates it on others.

An ordinary PyTorch program: run it with `rushlight run examples/digits.py`. The images are the test set of "Optical
Recognition of Handwritten Digits" by E. Alpaydin and C. Kaynak (UCI Machine Learning Repository), as scikit-learn
ships it.
"""

import argparse
import time

import torch
from sklearn.datasets import load_digits
from torch import nn
from torch.utils.data import DataLoader, TensorDataset, random_split


def convolution_block(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, padding=1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU())


@torch.no_grad()
def count_correct(model: nn.Module, loader: DataLoader) -> int:
    model.eval()
    return sum(int((model(images).argmax(1) == labels).sum()) for images, labels in loader)


def main() -> None:
    parser = argparse.ArgumentParser(description="Trains a small convolutional network on handwritten digits.")
    parser.add_argument("--epochs", type=int, default=10)
    epochs = parser.parse_args().epochs

    torch.manual_seed(0)
    digits = load_digits()
    pixels = torch.tensor(digits.images, dtype=torch.float32).unsqueeze(1) / 16
    training, held_out = random_split(TensorDataset(pixels, torch.tensor(digits.target)), [0.8, 0.2])
    batches, held_out_batches = DataLoader(training, batch_size=32, shuffle=True), DataLoader(held_out, batch_size=256)

    model = nn.Sequential(
        convolution_block(1, 32),
        convolution_block(32, 64),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Dropout(0.25),
        nn.Linear(64 * 4 * 4, 10),
    )
    optimizer = torch.optim.AdamW(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, max_lr=3e-3, total_steps=epochs * len(batches))
    print(f"Training on {len(training)} images, with {len(held_out)} held out")

    start = time.perf_counter()
    for epoch in range(1, epochs + 1):
        model.train()
        total_loss = 0.0
        for images, labels in batches:
            loss = nn.functional.cross_entropy(model(images), labels)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            schedule.step()
            total_loss += loss.item() * len(labels)
        accuracy = count_correct(model, held_out_batches) / len(held_out)
        print(
            f"epoch {epoch:2}/{epochs}  loss {total_loss / len(training):.4f}  held-out accuracy {accuracy:6.1%}"
            f"  {time.perf_counter() - start:5.1f} s",
            flush=True,
        )


if __name__ == "__main__":
    main()
