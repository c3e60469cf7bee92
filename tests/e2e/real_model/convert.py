"""Download a Llama-architecture checkpoint and write it as 8-bit GGUF: `convert.py REPOSITORY OUTPUT`.

Runs in an environment of its own, with `gguf` and `huggingface_hub`. llama.cpp's converter needs PyTorch.
"""

import json
import sys
import tempfile
from pathlib import Path

import gguf
import numpy
from huggingface_hub import snapshot_download

EIGHT_BIT = gguf.GGMLQuantizationType.Q8_0
HYPERPARAMETERS = {
    "num_hidden_layers": gguf.GGUFWriter.add_block_count,
    "hidden_size": gguf.GGUFWriter.add_embedding_length,
    "intermediate_size": gguf.GGUFWriter.add_feed_forward_length,
    "num_attention_heads": gguf.GGUFWriter.add_head_count,
    "num_key_value_heads": gguf.GGUFWriter.add_head_count_kv,
    "max_position_embeddings": gguf.GGUFWriter.add_context_length,
    "rms_norm_eps": gguf.GGUFWriter.add_layer_norm_rms_eps,
    "rope_theta": gguf.GGUFWriter.add_rope_freq_base,
}


def tensors(path):
    """Safetensors is a length, a JSON index and raw numbers. A bfloat16 is the top half of a float32."""
    with path.open("rb") as file:
        index = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        start = file.tell()
        index.pop("__metadata__", None)
        for name, entry in index.items():
            if entry["dtype"] != "BF16":
                sys.exit(f"{name} is {entry['dtype']}; only BF16 is supported.")
            begin, end = entry["data_offsets"]
            file.seek(start + begin)
            halves = numpy.frombuffer(file.read(end - begin), "<u2")
            yield name, (halves.astype(numpy.uint32) << 16).view(numpy.float32).reshape(entry["shape"])


def pair_rotary_rows(weights, head_size):
    """The checkpoint rotates row i of a head with row i + half; llama.cpp rotates neighbours."""
    within_head = numpy.arange(head_size).reshape(2, -1).T.ravel()
    heads = numpy.arange(0, len(weights), head_size)
    return weights[(heads[:, None] + within_head).ravel()]


def add_vocabulary(writer, checkpoint):
    tokens = [token for token, _, _ in gguf.BpeVocab(checkpoint).all_tokens()]
    added = json.loads((checkpoint / "tokenizer.json").read_bytes())["added_tokens"]
    control = {token["id"] for token in added if token["special"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    kinds = {True: gguf.TokenType.CONTROL, False: gguf.TokenType.NORMAL}
    writer.add_token_types([kinds[number in control] for number in range(len(tokens))])
    writer.add_add_bos_token(False)
    gguf.SpecialVocab(checkpoint, load_merges=True).add_to_gguf(writer)


def convert(checkpoint, output):
    config = json.loads((checkpoint / "config.json").read_bytes())
    head_size = config["hidden_size"] // config["num_attention_heads"]
    writer = gguf.GGUFWriter(output, "llama")
    for key, add in HYPERPARAMETERS.items():
        add(writer, config[key])
    add_vocabulary(writer, checkpoint)
    gguf_names = gguf.TensorNameMap(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, weights in tensors(checkpoint / "model.safetensors"):
        layer = name.removesuffix(".weight")
        if layer.endswith(("q_proj", "k_proj")):
            weights = pair_rotary_rows(weights, head_size)
        kind = EIGHT_BIT if weights.ndim == 2 else gguf.GGMLQuantizationType.F32
        writer.add_tensor(f"{gguf_names[layer]}.weight", gguf.quantize(weights, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    repository, output = sys.argv[1], Path(sys.argv[2])
    with tempfile.TemporaryDirectory(dir=output.parent) as scratch:
        wanted = ["config.json", "model.safetensors", "tokenizer*.json", "vocab.json", "merges.txt"]
        snapshot_download(repository, local_dir=scratch, allow_patterns=wanted)
        convert(Path(scratch), Path(scratch, output.name))
        Path(scratch, output.name).replace(output)
