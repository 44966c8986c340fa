"""A frozen audio encoder from Hugging Face, as a feature. It needs `seldjax[pretrained]`.

Three families can be aligned in time: the Audio Spectrogram Transformer (AST), Whisper, and the
models that convolve the raw waveform as wav2vec 2.0 does, such as HuBERT and WavLM. They run in
PyTorch on the CPU. Only safetensors weights are read, and none of a model's own code is run.
"""

import contextlib
import dataclasses
import functools
import hashlib
import logging
import math
import os
import threading
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import soxr

from seldjax.errors import UserError, first_line, require
from seldjax.features.spec import FeatureSpec
from seldjax.formats.audio import downmixed

DEFAULT_MODEL = "MIT/ast-finetuned-audioset-10-10-0.4593"  # AST, with an AudioSet mAP of 45.9

_RMS = 0.05  # -26 dB from full scale, the usual level of speech
_UNUSED_WEIGHT = "masked_spec_embed"  # only for training; random where a checkpoint lacks it
_REMEDY = f"Use an AST, Whisper or wav2vec2-like model, such as {DEFAULT_MODEL}."
_LOCK = threading.Lock()  # for loading and for running, as PyTorch itself uses every core


def pretrained(
    audio: np.ndarray, spec: FeatureSpec, model: str = DEFAULT_MODEL, layer: int = -1
) -> np.ndarray:
    """Runs a frozen encoder on (samples, channels) audio at `spec.sample_rate`.

    Returns float32 (frames, values). There is at least one frame, and the frames are spread evenly
    over the audio: about 10 a second for AST, and 50 for Whisper and wav2vec 2.0.

    The encoder hears channel 0 of FOA or MIC audio, and a downmix of any other. That is scaled to
    a fixed level, so a recorder's gain does not matter.

    `model` is a name on the Hugging Face hub, or a folder written by `save_pretrained`. `layer` is
    0 for the input of the first transformer layer and n for the output of the nth. Negative
    numbers count back from the encoder's output, which is -1.
    """
    encoder = _encoder(model)
    layers = encoder.network.config.num_hidden_layers
    require(
        type(layer) is int and -layers - 1 <= layer <= layers,
        f"layer is {layer!r}, but {model} has {layers} layers. "
        f"Give a whole number from 0 to {layers}, or -1 for the last.",
    )
    wave = _levelled(next(downmixed([audio])) if "mono" in spec.layouts else audio[:, :1])
    wave = soxr.resample(wave, spec.sample_rate, encoder.extractor.sampling_rate)

    # Pad so that frame i is centred on the samples from i * hop to (i + 1) * hop.
    grid = encoder.grid
    frames = max(1, round(len(wave) / grid.hop))
    wave = np.pad(wave, ((grid.span - grid.hop) // 2, grid.span))
    pieces = np.array_split(np.arange(frames), math.ceil(frames / (grid.frames or frames)))
    return np.concatenate(
        [_encode(encoder, wave[piece[0] * grid.hop :], len(piece), layer) for piece in pieces]
    )


def weights_id(model: str = DEFAULT_MODEL, **_: Any) -> str:
    """A SHA-256 hash, in hexadecimal, of the encoder's weights and of how its input is scaled.

    It is the same on every machine, and for a name on the hub and a saved copy of that model.
    """
    return _encoder(model).weights_id


@dataclasses.dataclass(frozen=True)
class _Grid:
    """Where an encoder's tokens lie in time. Lengths are in samples at the encoder's rate."""

    hop: int  # from one frame to the next
    span: int  # that one frame is made from, before any attention
    frames: int | None = None  # in each output, if the input is padded to a fixed length
    bands: int = 1  # tokens in each frame, stored one band after another
    class_tokens: int = 0  # before the others


@dataclasses.dataclass(frozen=True)
class _Encoder:
    name: str
    extractor: Any  # from a waveform to the network's input
    network: Any
    grid: _Grid

    @functools.cached_property
    def weights_id(self) -> str:
        settings = ("sampling_rate", "do_normalize", "mean", "std")
        parts = [repr([getattr(self.extractor, name, None) for name in settings])]
        for name, tensor in self.network.state_dict().items():
            if not name.endswith(_UNUSED_WEIGHT):
                # Releases of transformers rename weights, so only a name's layer numbers count.
                place = [word for word in name.split(".") if word.isdigit()]
                digest = hashlib.sha256(np.ascontiguousarray(tensor.numpy(), "<f4").data)
                parts.append(f"{place} {list(tensor.shape)} {digest.hexdigest()}")
        return hashlib.sha256("\n".join(sorted(parts)).encode()).hexdigest()


def _levelled(mono: np.ndarray) -> np.ndarray:
    """Float32 (samples,) from (samples, 1), with no offset and a fixed RMS. Silence stays zero."""
    wave = mono[:, 0].astype(np.float64)
    wave -= wave.mean()
    return (wave * (_RMS / (wave.std() or 1))).astype(np.float32)


def _encode(encoder: _Encoder, wave: np.ndarray, frames: int, layer: int) -> np.ndarray:
    """The first (frames, values) of a (samples,) waveform, from one pass through the network."""
    import torch

    grid, extractor = encoder.grid, encoder.extractor
    wave = wave[: (frames - 1) * grid.hop + grid.span]
    with _LOCK, torch.inference_mode():
        inputs = extractor(wave, sampling_rate=extractor.sampling_rate, return_tensors="pt")
        output = encoder.network(
            inputs[extractor.model_input_names[0]], output_hidden_states=True, return_dict=True
        )
    states = [*output.hidden_states[:-1], output.last_hidden_state]  # with any final layer norm
    tokens = states[layer][0, grid.class_tokens :].numpy()
    expected = grid.bands * (grid.frames or frames)
    require(
        len(tokens) == expected,
        f"{encoder.name} cannot be aligned in time: it gave {len(tokens)} tokens where its "
        f"strides imply {expected}. {_REMEDY}",
    )
    return tokens.reshape(grid.bands, -1, tokens.shape[1])[:, :frames].mean(axis=0)


def _encoder(model: str) -> _Encoder:
    """Loads a model once in each process, and again if the files of its folder change."""
    folder = Path(model).expanduser()
    stamps = None
    if folder.is_dir():
        model = str(folder.resolve())
        files = sorted([*folder.glob("*.json"), *folder.glob("*.safetensors")])
        stamps = tuple((file.name, file.stat().st_mtime_ns) for file in files if file.exists())
    elif folder.is_absolute() or folder.exists() or str(model).startswith("."):
        raise UserError(
            f"The pretrained model {model} is not a folder. Give the folder that holds its "
            "config.json and model.safetensors, or a name on the Hugging Face hub."
        )
    with _LOCK:
        return _load(model, stamps)


@functools.lru_cache(maxsize=4)
def _load(model: str, stamps: tuple | None) -> _Encoder:
    """Loads a model from the hub or a folder. `stamps` is only a part of the cache's key."""
    try:
        import torch
        import transformers
    except ImportError as error:
        raise UserError(
            f"A pretrained encoder needs torch and transformers ({error}). "
            'Run: pip install "seldjax[pretrained]"'
        ) from error

    with _quietly(), _without_conversion():
        config = _from_pretrained(transformers.AutoConfig, model)
        grid = _grid(config, model)
        extractor = _from_pretrained(transformers.AutoFeatureExtractor, model)
        network, report = _from_pretrained(
            transformers.AutoModel,
            model,
            use_safetensors=True,
            dtype=torch.float32,
            output_loading_info=True,
        )
    missing = sorted(
        name
        for name in report["missing_keys"]
        if not name.endswith(_UNUSED_WEIGHT) and not name.startswith("decoder.")
    )
    if missing:
        raise UserError(
            f"{model} lacks {len(missing)} of its encoder's weights, such as {missing[0]}, "
            "which would be left random. Download or save it again."
        )
    if config.is_encoder_decoder:
        network = network.get_encoder()
    return _Encoder(model, extractor, network.eval(), grid)


def _from_pretrained(auto_class: Any, model: str, **options: Any) -> Any:
    """Calls `auto_class.from_pretrained`, and turns its many kinds of failure into `UserError`."""
    try:
        return auto_class.from_pretrained(model, trust_remote_code=False, **options)
    except Exception as error:
        if "trust_remote_code" in str(error):
            raise UserError(
                f"{model} needs code of its own, which seldjax does not run. {_REMEDY}"
            ) from error
        raise UserError(
            f"Cannot load the pretrained model {model}: {first_line(error)}\nGive a name on the "
            "Hugging Face hub that this machine can reach, or a folder with config.json, "
            "preprocessor_config.json and model.safetensors."
        ) from error


def _grid(config: Any, model: str) -> _Grid:
    """Reads the tokens' places in time from a model's configuration."""
    mel_hop, mel_window = 160, 400  # of both AST and Whisper: 10 and 25 ms at 16 kHz
    if config.model_type == "whisper":
        return _Grid(hop=2 * mel_hop, span=2 * mel_hop, frames=config.max_source_positions)
    if config.model_type == "audio-spectrogram-transformer":
        return _Grid(
            hop=config.time_stride * mel_hop,
            span=(config.patch_size - 1) * mel_hop + mel_window,
            frames=(config.max_length - config.patch_size) // config.time_stride + 1,
            bands=(config.num_mel_bins - config.patch_size) // config.frequency_stride + 1,
            class_tokens=2,
        )
    require(
        hasattr(config, "conv_stride")
        and hasattr(config, "conv_kernel")
        and not config.is_encoder_decoder,
        f"{model} is a {config.model_type} model, not an audio encoder that seldjax can align in "
        f"time. {_REMEDY}",
    )
    hop = span = 1
    for kernel, stride in zip(config.conv_kernel, config.conv_stride, strict=True):
        span += (kernel - 1) * hop
        hop *= stride
    return _Grid(hop, span)


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """Hides Hugging Face's warnings and progress bars, and then restores their settings."""
    from huggingface_hub import utils as hub
    from transformers.utils import logging as bars

    with warnings.catch_warnings(action="ignore"), contextlib.ExitStack() as restore:
        for logger in map(logging.getLogger, ("transformers", "huggingface_hub")):
            restore.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.CRITICAL)
        # The switch of transformers also sets the hub's, so the hub's is restored last.
        hidden = hub.are_progress_bars_disabled()
        restore.callback(hub.disable_progress_bars if hidden else hub.enable_progress_bars)
        if bars.is_progress_bar_enabled():
            restore.callback(bars.enable_progress_bar)
        bars.disable_progress_bar()
        yield


@contextlib.contextmanager
def _without_conversion() -> Iterator[None]:
    """Stops transformers from asking the hub to convert a model that has no safetensors."""
    switch = "DISABLE_SAFETENSORS_CONVERSION"
    unset = switch not in os.environ
    os.environ.setdefault(switch, "1")
    try:
        yield
    finally:
        if unset:
            del os.environ[switch]
