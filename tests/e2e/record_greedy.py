"""Rewrites fixtures/greedy.json with what `transformers` generates, in float32.

pip install torch transformers && python tests/e2e/record_greedy.py
"""

import json
import tempfile
from pathlib import Path

import torch
import transformers

import tiny_model

DEMO_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CONVERSATIONS = [
    [{"role": "user", "content": "What is the capital of France?"}],
    [
        {"role": "system", "content": "You write short poems."},
        {"role": "user", "content": "One about the year 1999, café au lait and 🙂, please."},
    ],
    [
        {"role": "user", "content": "My name is Ada and I keep three bees."},
        {"role": "assistant", "content": "Nice to meet you, Ada!"},
        {"role": "user", "content": "Write a Python function that greets me."},
    ],
]


def generate(source, prompt_ids, **options):
    model = transformers.AutoModelForCausalLM.from_pretrained(source, dtype=torch.float32)
    prompt = torch.tensor([prompt_ids])
    output = model.generate(prompt, do_sample=False, max_new_tokens=24, **options)
    return {"prompt_ids": prompt_ids, "output_ids": output[0, len(prompt_ids) :].tolist()}


def record_chat(messages):
    tokenizer = transformers.AutoTokenizer.from_pretrained(DEMO_MODEL)
    prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True)["input_ids"]
    case = generate(DEMO_MODEL, prompt)
    text = tokenizer.decode(case["output_ids"], skip_special_tokens=True)
    return {"messages": messages, "text": text, **case}


def record_tiny(variant):
    with tempfile.TemporaryDirectory() as directory:
        folder = tiny_model.write_with_weights(Path(directory), variant)
        prompt = list(b"Five dozen liquor jugs, packed in my box. " * 2)
        return generate(folder, prompt, eos_token_id=None)


if __name__ == "__main__":
    cases = [{"model": DEMO_MODEL, **record_chat(messages)} for messages in CONVERSATIONS]
    cases += [{"model": variant, **record_tiny(variant)} for variant in tiny_model.VARIANTS]
    lines = ",\n".join(json.dumps(case) for case in cases)
    Path(__file__).with_name("fixtures").joinpath("greedy.json").write_text(
        f'{{"transformers": "{transformers.__version__}", "cases": [\n{lines}\n]}}\n'
    )
