"""Writes a small vision model into a folder: vision_models.py KIND FOLDER. It needs transformers.

`qwen` is Qwen2.5-VL with random weights, whose folder already has the byte tokenizer. `gemma` is
Gemma 3 with random weights, whose folder has its real tokenizer. `smol` is SmolVLM's published
files without the weights, set to cut a picture into fewer tiles.
"""

import json
import sys
from pathlib import Path

import torch
import transformers
from huggingface_hub import snapshot_download
from safetensors.torch import load_file, save_file

LAYERS = {"num_hidden_layers": 2, "num_attention_heads": 4, "num_key_value_heads": 2}
TEXT = {"hidden_size": 64, "intermediate_size": 96, "max_position_embeddings": 8192, **LAYERS}


def amend(path, **changes):
    path.write_text(json.dumps((json.loads(path.read_text()) if path.exists() else {}) | changes))


def write_qwen(folder):
    rope = {"rope_type": "default", "rope_theta": 1e6, "mrope_section": [2, 3, 3]}
    ids = {"bos_token_id": 256, "eos_token_id": 257}
    config = transformers.Qwen2_5_VLConfig(
        text_config={"vocab_size": 262, "rope_parameters": rope, **TEXT, **ids},
        vision_config={
            "depth": 1,
            "hidden_size": 32,
            "intermediate_size": 32,
            "num_heads": 2,
            "out_hidden_size": 64,
            "fullatt_block_indexes": [0],
        },
        vision_start_token_id=258,
        image_token_id=259,
        vision_end_token_id=260,
        video_token_id=261,
    )
    transformers.Qwen2_5_VLForConditionalGeneration(config).save_pretrained(folder)
    amend(folder / "tokenizer_config.json", pad_token="<|im_end|>")
    amend(
        folder / "preprocessor_config.json",
        image_processor_type="Qwen2VLImageProcessor",
        processor_class="Qwen2_5_VLProcessor",
        min_pixels=3136,
        max_pixels=400_000,
    )


def write_gemma(folder):
    vision = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1}
    vision["vision_use_head"] = False
    config = transformers.Gemma3Config(
        text_config={"head_dim": 16, "layer_types": ["full_attention"] * 2, **TEXT},
        vision_config={"num_attention_heads": 2, "image_size": 112, "patch_size": 14, **vision},
        mm_tokens_per_image=64,
    )
    transformers.Gemma3ForConditionalGeneration(config).save_pretrained(folder)
    # SGLang wants the names that the published weights have.
    path = folder / "model.safetensors"
    weights = {
        name.replace("vision_tower.", "vision_tower.vision_model."): tensor.clone()
        for name, tensor in load_file(path).items()
    }
    save_file(weights, path)
    amend(
        folder / "preprocessor_config.json",
        image_processor_type="Gemma3ImageProcessor",
        processor_class="Gemma3Processor",
        size={"height": 112, "width": 112},
    )
    amend(folder / "processor_config.json", image_seq_length=64, processor_class="Gemma3Processor")


def write_smol(folder):
    model = "HuggingFaceTB/SmolVLM-256M-Instruct"
    snapshot_download(model, local_dir=folder, allow_patterns=["*.json", "*.txt"])
    amend(folder / "preprocessor_config.json", size={"longest_edge": 1024})


torch.manual_seed(0)
{"qwen": write_qwen, "gemma": write_gemma, "smol": write_smol}[sys.argv[1]](Path(sys.argv[2]))
