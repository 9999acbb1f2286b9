"""Runs in an engine's environment. Prints the model's folder, and then gives the greedy reply to
each line of ids."""

import json
import sys

import torch
from huggingface_hub import snapshot_download
from transformers import AutoModelForCausalLM

folder = snapshot_download(sys.argv[1])
model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
print(folder, flush=True)
for line in sys.stdin:
    prompt = json.loads(line)
    output = model.generate(torch.tensor([prompt]), max_new_tokens=120, do_sample=False)
    print(json.dumps(output[0, len(prompt) :].tolist()), flush=True)
