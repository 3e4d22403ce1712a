"""Turns the safetensors of a SmolLM chat model or a BERT embedder into a 16-bit GGUF file."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from gguf.utility import SafetensorsLocal
from numpy.typing import NDArray

from pytest_ablate.errors import InputError


def convert(repo: str, folder: Path, target: Path) -> None:
    config, tokenizer = _read(folder / "config.json"), _read(folder / "tokenizer.json")
    steps = [step["type"] for step in (tokenizer.get("pre_tokenizer") or {}).get("pretokenizers", ())]
    pooling = _read(folder / "1_Pooling" / "config.json")
    # A model that is converted by the wrong rules answers fluent nonsense, so anything unknown is refused.
    if (
        config.get("model_type") == "llama"
        and steps == ["Digits", "ByteLevel"]
        and not config.get("rope_scaling")
    ):
        architecture, writer = gguf.MODEL_ARCH.LLAMA, _describe_smollm(target, config, tokenizer)
    elif (
        pooling.get("pooling_mode_mean_tokens") and config.get("model_type") == "bert" and _uncased(tokenizer)
    ):
        architecture, writer = gguf.MODEL_ARCH.BERT, _describe_bert(target, config, tokenizer)
    else:
        raise InputError(
            f"{repo} is not a SmolLM or an uncased, mean-pooled BERT, the kinds that are converted here. "
            "Name a GGUF file of it: org/repo/file.gguf, or a path."
        )
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    special = ("bos", "eos", "unk", "sep", "pad", "mask")
    gguf.SpecialVocab(folder, architecture == gguf.MODEL_ARCH.LLAMA, special).add_to_gguf(writer)

    names = gguf.get_tensor_name_map(architecture, config["num_hidden_layers"])
    for file in sorted(folder.glob("model*.safetensors")):
        for source, tensor in SafetensorsLocal(file).tensors.items():
            if not source.startswith(("pooler.", "embeddings.position_ids")):
                name = names.get_name(source, try_suffixes=(".weight", ".bias"))
                _add_tensor(writer, name, _interleave_rotary(name, _as_floats(tensor), config))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _describe_smollm(target: Path, config: Any, tokenizer: Any) -> Any:
    writer = gguf.GGUFWriter(target, "llama")
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    _add_tokens(writer, tokenizer, lambda token: token)
    return writer


def _describe_bert(target: Path, config: Any, tokenizer: Any) -> Any:
    writer = gguf.GGUFWriter(target, "bert")
    writer.add_layer_norm_eps(config["layer_norm_eps"])
    writer.add_causal_attention(False)
    writer.add_pooling_type(gguf.PoolingType.MEAN)
    writer.add_token_type_count(config["type_vocab_size"])
    writer.add_tokenizer_model("bert")
    # WordPiece marks the pieces that continue a word; llama.cpp marks those that start one.
    _add_tokens(writer, tokenizer, lambda token: token[2:] if token.startswith("##") else f"▁{token}")
    return writer


def _add_tokens(writer: Any, tokenizer: Any, spell: Any) -> None:
    control = {token["content"]: token["id"] for token in tokenizer["added_tokens"] if token["special"]}
    ids = tokenizer["model"]["vocab"] | control
    tokens = sorted(ids, key=ids.get)
    writer.add_token_list([token if token in control else spell(token) for token in tokens])
    writer.add_token_types([gguf.TokenType["CONTROL" if token in control else "NORMAL"] for token in tokens])


def _as_floats(tensor: Any) -> NDArray[np.float32]:
    raw = tensor.mmap_bytes()
    if tensor.dtype == "BF16":  # The top half of a float32.
        raw = raw.view(np.uint16).astype(np.uint32) << 16
    floats = raw.view(np.float16 if tensor.dtype == "F16" else np.float32)
    return np.asarray(floats, dtype=np.float32).reshape(tensor.shape)


def _interleave_rotary(name: str, weights: NDArray[np.float32], config: Any) -> NDArray[np.float32]:
    """Transformers rotates the two halves of each head against each other; llama.cpp, adjacent rows."""
    if config["model_type"] != "llama" or not name.endswith(("attn_q.weight", "attn_k.weight")):
        return weights
    heads = config["num_attention_heads" if "attn_q" in name else "num_key_value_heads"]
    return weights.reshape(heads, 2, -1, weights.shape[1]).swapaxes(1, 2).reshape(weights.shape)


def _add_tensor(writer: Any, name: str, weights: NDArray[np.float32]) -> None:
    is_added = weights.ndim == 1 or name.startswith(("position_embd", "token_types"))
    writer.add_tensor(name, weights if is_added else weights.astype(np.float16))


def _uncased(tokenizer: Any) -> bool:
    return bool((tokenizer.get("normalizer") or {}).get("lowercase"))


def _read(path: Path) -> Any:
    return json.loads(path.read_bytes()) if path.exists() else {}
