"""An ordinary transformers Trainer script: `trainer.py FOLDER BATCH_SIZE`. It trains, then resumes from half way."""

import sys

import torch
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments

folder, batch_size = sys.argv[1], int(sys.argv[2])
tokens = torch.randint(0, 50, (24, 8), generator=torch.Generator().manual_seed(0))
dataset = [{"input_ids": row, "labels": row} for row in tokens]


def train(name, checkpoint=None):
    torch.manual_seed(0 if checkpoint is None else 1)
    dropouts = dict.fromkeys(("resid_pdrop", "embd_pdrop", "attn_pdrop"), 0.0)
    config = GPT2Config(vocab_size=50, n_positions=8, n_embd=16, n_layer=1, n_head=2, **dropouts)
    arguments = TrainingArguments(
        f"{folder}/{name}",
        per_device_train_batch_size=batch_size,
        gradient_accumulation_steps=2,
        max_steps=4,
        save_steps=2,
        learning_rate=1e-2,
        adam_epsilon=1e-4,
        use_cpu=True,
        disable_tqdm=True,
        report_to=[],
    )
    trainer = Trainer(GPT2LMHeadModel(config), arguments, train_dataset=dataset, eval_dataset=dataset[:7])
    trainer.train(resume_from_checkpoint=checkpoint)
    loss = trainer.evaluate()["eval_loss"]
    if trainer.is_world_process_zero():
        result = {"ranks": arguments.world_size, "loss": loss, "weights": trainer.model.state_dict()}
        torch.save(result, f"{folder}/{name}.pt")
    trainer.accelerator.wait_for_everyone()


train("straight")
train("resumed", f"{folder}/straight/checkpoint-2")
