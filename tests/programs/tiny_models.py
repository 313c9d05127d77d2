"""Shrinks the configurations of transformers, and makes up inputs for the models, without knowing any by name."""

import inspect
import re
from typing import NamedTuple

import numpy as np

WIDTH, IMAGE, VOCABULARY = 32, 32, 128
LAYER_COUNTS = """num_hidden_layers num_layers n_layer n_layers encoder_layers decoder_layers num_decoder_layers depth
    num_encoder_layers speech_encoder_layers t2u_encoder_layers t2u_decoder_layers""".split()
COUNTS = {
    1: "n_group topk_group first_k_dense_replace",
    2: "num_experts_per_tok moe_topk moe_k top_k_experts",
    4: "num_experts num_local_experts n_routed_experts moe_num_experts",
}
WIDTHS = {
    2: """num_conv_pos_embedding_groups num_attention_heads num_key_value_heads n_head n_heads num_heads
        encoder_attention_heads decoder_attention_heads linear_num_key_heads linear_num_value_heads""",
    8: "patch_size",
    WIDTH // 2: """head_dim d_kv d_head kv_channels kv_lora_rank q_lora_rank qk_nope_head_dim qk_rope_head_dim
        v_head_dim linear_key_head_dim linear_value_head_dim""",
    WIDTH: """hidden_size d_model n_embd dim embed_dim embedding_size word_embed_proj_dim projection_dim emb_dim
        qk_head_dim out_hidden_size encoder_hidden_size decoder_hidden_size text_hidden_size output_hidden_size
        hidden_size_per_layer_input index_head_dim""",
    48: """intermediate_size d_ff ffn_dim encoder_ffn_dim decoder_ffn_dim moe_intermediate_size ffn_hidden_size d_inner
        shared_expert_intermediate_size shared_intermediate_size mlp_dim""",
}
IS_WIDTH = re.compile(r"(_sizes?|dims?|_channels|channel_list|_units|_rank|_filters|n_embd|_stage|^d_\w+|_d_\w+)(_|$)")
IS_NO_WIDTH = re.compile(
    r"image|img|patch|kernel|window|vocab|chunk|block|crop|codebook_size|feature_size|feat_|context"
)
# What some defaults leave as None or as something that does not fit, by the value that they get.
GAPS = {
    False: "use_cache",
    1: "n_shared_experts",
    2: "num_key_value_heads num_experts_per_tok num_experts_per_token",
    4: "n_routed_experts num_experts prediction_length num_queries mamba_n_heads",
    WIDTH // 2: "head_dim mamba_d_head",
    VOCABULARY: "vocab_size",
}


class Recipe(NamedTuple):
    divisor: int | None  # Of the widths. With None they come from WIDTHS.
    is_shallow: bool = True
    fills_gaps: bool = False
    factor: int = 1  # For the larger WIDTHS. Some models take the width of a head for granted.


RECIPES = [
    *(Recipe(divisor, is_shallow) for is_shallow in (True, False) for divisor in (None, 8, 16)),
    *(Recipe(4), Recipe(32, False), Recipe(1)),
    *(Recipe(None, True, True, factor) for factor in (1, 8, 4)),
    *(Recipe(None, False, True), Recipe(8, True, True)),
]


def divided(value, divisor):
    if isinstance(value, (list, tuple)):
        return [divided(each, divisor) for each in value]
    return value // divisor if type(value) is int and value >= 2 * divisor and value % divisor == 0 else value


def shrunk(settings, recipe, parent=None):
    """A configuration's dictionary, with small sizes."""
    divisor, is_shallow, fills_gaps, factor = recipe
    result = dict(settings)

    def widened(value):
        return value * factor if value >= WIDTH // 2 else value

    def assign(value, names):
        result.update({name: value for name in names if type(settings.get(name)) is int and settings[name] > 0})

    has_stages = "depths" in settings  # Those have widths of their own.
    for value, names in [*COUNTS.items(), *(WIDTHS.items() if divisor is None and not has_stages else ())]:
        assign(widened(value), names.split())
    for value, names in GAPS.items() if fills_gaps else ():
        result.update(
            {name: value if value == VOCABULARY else widened(value) for name in names.split() if name in settings}
        )
    assign(
        VOCABULARY,
        [key for key in settings if "vocab_size" in str(key) and type(settings[key]) is int and settings[key] > 5000],
    )
    depth = next((settings[name] for name in LAYER_COUNTS if type(settings.get(name)) is int), 0)
    if is_shallow and not has_stages and depth > 2:
        assign(2, LAYER_COUNTS)
        assign(0, ["num_kv_shared_layers"])
    for key, value in settings.items():
        is_list = isinstance(value, (list, tuple))
        if str(key).endswith(("_token_id", "_token_index", "pad_index")) and isinstance(value, int):
            result[key] = min(value, VOCABULARY - 1)
        elif key == "mrope_section" and is_list:
            result[key] = rotary_sections(len(value), settings, parent)
        elif key == "depths" and is_list:
            result[key] = [1] * len(value) if is_shallow else value
        elif (
            key == "image_size"
            and isinstance(value, int)
            and type(settings.get("patch_size")) is int
            and not has_stages
        ):
            result[key] = IMAGE if divisor is None else 4 * settings["patch_size"] if is_shallow else value
        elif is_list and is_shallow and not has_stages and len(value) == depth > 2:
            result[key] = [value[0], next((each for each in value if each != value[0]), value[0])]
        if divisor and IS_WIDTH.search(str(key)) and not IS_NO_WIDTH.search(key):
            result[key] = divided(result[key], divisor)
    for key, value in settings.items():
        if isinstance(value, dict):
            result[key] = shrunk(value, recipe, result)
    return result


def rotary_sections(count, rope, model):
    head = model.get("head_dim") or model["hidden_size"] // model["num_attention_heads"]
    pairs = int(head * rope.get("partial_rotary_factor", 1)) // 2
    return [pairs - (count - 1) * (pairs // count), *[pairs // count] * (count - 1)]


def setting(config, names, default):
    """The first of the space-separated `names` that the configuration or one of its parts has."""
    parts = [getattr(config, part, None) for part in ("vision_config", "audio_config", "encoder_config", "encoder")]
    found = (getattr(each, name, None) for each in (*parts, config) for name in names.split())
    return next((value for value in found if isinstance(value, (int, list, tuple)) and value), default)


def candidate_inputs(model, random):
    """Sets of inputs to try, from the fullest down."""
    config, accepted = model.config, inspect.signature(model.forward).parameters
    size = setting(config, "image_size", 64)
    image = setting(config, "num_channels in_channels", 3), *([size] * 2 if isinstance(size, int) else size[-2:])
    patch = setting(config, "patch_size", 8)
    patch = 3 * (patch if isinstance(patch, int) else patch[-1]) ** 2
    bands = setting(
        config, "num_mel_bins feature_projection_input_dim input_feat_per_channel input_dim feature_size", 80
    )
    frames = 2 * setting(config, "max_source_positions", 32)
    history = setting(config, "context_length", 64) + max(setting(config, "lags_sequence", [0]))
    series = setting(config, "num_input_channels", 1)
    clip = setting(config, "num_frames frames_per_clip", 2)

    def floats(*shapes):
        return [lambda shape=shape: random.standard_normal(shape, np.float32) for shape in shapes]

    def integers(*shapes, low=3, high=100):
        return [lambda shape=shape: random.integers(low, high, shape) for shape in shapes]

    def constants(*values):
        return [lambda value=value: np.array(value) for value in values]

    choices = {
        "input_ids": integers(
            (2, 12),
            (2, 12),
            (2, 12, setting(config, "num_codebooks", 2)),
            high=min(100, setting(config, "vocab_size", 100)),
        ),
        "decoder_input_ids": integers((2, 5)),
        "pixel_values": floats((2, *image), (2, clip, *image), (2, 16, patch), (2, 3, 128, 128)),
        "pixel_values_videos": floats((2, clip, *image)),
        "input_values": floats((2, 4000), (2, 1, 4000), (2, setting(config, "max_length", 64), bands)),
        "input_features": floats((2, bands, frames), (2, 64, bands), (2, 1, 1001, bands)),
        "past_values": floats((2, history, series), (2, history)),
        "inputs": floats((2, 12, setting(config, "d_model", WIDTH))),
        "hidden_states": floats((16, patch * setting(config, "temporal_patch_size", 1))),
        "grid_thw": constants([[1, 4, 4]]),
        "spatial_shapes": constants([[4, 4]] * 2),
        "pixel_attention_mask": constants(np.ones((2, 16), np.int64)),
        "attention_mask": constants(np.ones((2, 12), np.int64)),
        "bbox": constants(np.tile([1, 2, 30, 40], (2, 12, 1))),
    }
    extras = {
        "qformer_input_ids": integers((2, 5)),
        "query_embeds": floats((2, 4, WIDTH)),
        "inputs_embeds": floats((2, 12, WIDTH)),
        "task_inputs": floats((2, setting(config, "task_seq_len", 77))),
        "image_grid_thw": constants([[1, 4, 4]]),
        "merge_sizes": constants([1]),
        "input_features_mask": constants(np.ones((2, frames), np.int64)),
    }
    usual = ("input_ids", "decoder_input_ids", "pixel_values", "input_values", "input_features", "past_values")
    needed = [name for name, each in accepted.items() if each.default is each.empty]
    needed += [model.main_input_name, "decoder_input_ids"]
    choices |= {name: makers for name, makers in extras.items() if name in needed}
    choices["pixel_values"] += floats((16, patch * setting(config, "temporal_patch_size", 1)), (2, 3, 256, 256))
    choices["input_features"] += floats(*((2, 64, width) for width in (160, 320, 128)))
    choices["input_values"] += floats((2, 3840), (2, 1, 3840))
    names = [name for name in choices if name in accepted]
    sets = [[n for n in names if n in usual or n in needed], [n for n in names if n in needed], names]
    sets.append([n for n in names if n in ("input_ids", "attention_mask")])
    plans = [tuple((n, i if i < len(choices[n]) else 0) for n in each) for i in range(6) for each in sets if each]
    return [lambda plan=plan: {name: choices[name][i]() for name, i in plan} for plan in dict.fromkeys(plans)]
