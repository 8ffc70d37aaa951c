"""Fine-tunes a Hugging Face language model on a text file, and resumes when its job is requeued."""

import argparse
import logging
import os
import socket
import tempfile
from pathlib import Path

import ray.train
import ray.train.torch
import torch
import transformers

SEQUENCE_LENGTH = 32
BATCH_SIZE = 2  # for each worker
SAMPLE_SIZE = 8  # the loss is always measured on the same sequences


def read_sequences(model: str, text: str) -> torch.Tensor:
    tokenizer = transformers.AutoTokenizer.from_pretrained(model)
    tokens = tokenizer(Path(text).read_text(), return_tensors="pt", verbose=False).input_ids[0]
    return tokens.unfold(0, SEQUENCE_LENGTH, SEQUENCE_LENGTH).to(ray.train.torch.get_device())


def measure(model: torch.nn.Module, sequences: torch.Tensor) -> float:
    model.eval()
    with torch.no_grad():
        loss = float(model(sequences, labels=sequences).loss)
    model.train()
    return loss


def save(model: torch.nn.Module, optimizer: torch.optim.Optimizer, step: int, loss: float) -> None:
    # The run can end in here, and sray removes Ray's folder afterwards.
    with tempfile.TemporaryDirectory(dir=os.environ["RAY_TMPDIR"]) as folder:
        checkpoint = None
        if ray.train.get_context().get_world_rank() == 0:
            model.save_pretrained(folder)
            torch.save(
                {"optimizer": optimizer.state_dict(), "step": step}, Path(folder, "state.pt")
            )
            checkpoint = ray.train.Checkpoint.from_directory(folder)
        ray.train.report({"step": step, "loss": loss}, checkpoint=checkpoint)


def load(folder: str) -> "tuple[torch.nn.Module, torch.optim.Optimizer, int]":
    """Reads a pretrained model, or a checkpoint, which also has the optimizer and the step."""
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    model.to(ray.train.torch.get_device())
    model.get_input_embeddings().requires_grad_(False)  # they are half of a small model
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4)
    if not Path(folder, "state.pt").exists():
        return model, optimizer, 0
    state = torch.load(Path(folder, "state.pt"), map_location="cpu")
    optimizer.load_state_dict(state["optimizer"])
    return model, optimizer, state["step"]


def train_loop(config: "dict[str, argparse.Namespace]") -> None:
    options, context = config["options"], ray.train.get_context()
    rank, workers = context.get_world_rank(), context.get_world_size()
    transformers.logging.disable_progress_bar()
    sequences = read_sequences(options.model, options.text)
    sample = sequences[torch.linspace(0, len(sequences) - 1, SAMPLE_SIZE).long()]
    if checkpoint := ray.train.get_checkpoint():
        with checkpoint.as_directory() as folder:
            model, optimizer, done = load(folder)
    else:
        model, optimizer, done = load(options.model)

    place = f"{socket.gethostname()} in job {os.environ['SLURM_JOB_ID']}"
    logging.info(f"{place} goes on from step {done} with loss {measure(model, sample):.4f}")

    parallel_model = ray.train.torch.prepare_model(model)
    has_saved_at_warning = False
    for step in range(done + 1, options.steps + 1):
        torch.manual_seed(step * workers + rank)  # so that a later run draws new batches
        batch = sequences[torch.randint(len(sequences), (BATCH_SIZE,))]
        optimizer.zero_grad()
        parallel_model(batch, labels=batch).loss.backward()
        optimizer.step()
        if rank == 0:
            logging.info(f"finished step {step}")

        # The loop goes on after sray's warning, since a loop that returns has finished.
        is_warned = ray.train.get_preemption_info() is not None and not has_saved_at_warning
        if is_warned or step % options.save_every == 0 or step == options.steps:
            loss = measure(model, sample)
            save(model, optimizer, step, loss)
            has_saved_at_warning |= is_warned
            if rank == 0:
                logging.info(f"saved step {step} with loss {loss:.4f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, fromfile_prefix_chars="@")
    parser.add_argument("model", help="a name such as distilbert/distilgpt2, or a folder")
    parser.add_argument("text", help="a file that every node sees")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--save-every", type=int, default=200)
    options = parser.parse_args()

    # Train runs its workers in a folder of its own.
    options.text = os.path.abspath(options.text)
    if os.path.isdir(options.model):
        options.model = os.path.abspath(options.model)

    trainer = ray.train.torch.TorchTrainer(
        train_loop,
        train_loop_config={"options": options},
        # Each worker wants a node of its own, and the cluster grows until all of them fit.
        scaling_config=ray.train.ScalingConfig(
            num_workers=options.workers,
            use_gpu=os.environ["SRAY_GPUS"] != "0",
            placement_strategy="STRICT_SPREAD",
        ),
        # Ray Train resumes a run whose name it finds there, and a requeued job keeps its id.
        run_config=ray.train.RunConfig(
            name=f"finetune-{os.environ['SLURM_JOB_ID']}",
            storage_path=os.path.abspath("results"),
            checkpoint_config=ray.train.CheckpointConfig(num_to_keep=1),
        ),
    )
    result = trainer.fit()
    print(f"the model of step {result.metrics['step']} is in {result.checkpoint.path}")


if __name__ == "__main__":
    main()
