"""Encoders and vision models, as in dense.py."""

from sglang.srt.models.bert import BertForSequenceClassification, BertModel
from sglang.srt.models.gemma3_mm import Gemma3ForConditionalGeneration
from sglang.srt.models.qwen2_5_vl import Qwen2_5_VLForConditionalGeneration

EntryClass = [
    BertModel,
    BertForSequenceClassification,
    Gemma3ForConditionalGeneration,
    Qwen2_5_VLForConditionalGeneration,
]
