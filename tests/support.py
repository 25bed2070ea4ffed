"""Makers of test files, and ways to run the product as users do."""

import json
import os
import shutil
import subprocess
import sys
from fractions import Fraction

import av
import numpy as np
import pytest
from pydicom import Dataset, FileMetaDataset, uid
from pydicom.encaps import encapsulate

from polyp_monai.cli.main import main
from polyp_monai.data.phantoms import make_phantom
from polyp_monai.errors import MediaError
from polyp_monai.media.sources import open_source
from polyp_monai.resources import BUNDLE

TRAIN_CONFIG = BUNDLE / "configs" / "train.yaml"
TINY = {"architecture": "CFAPVT", "encoder": "resnet10t", "pretrained": False, "image_size": 64, "batch_size": 4}


def cli(*words):
    return main([str(word) for word in words])


def flags(**settings):
    return [str(word) for key, value in settings.items() for word in (f"--{key}", value)]


def python(*words, env=None, cwd=None):
    done = subprocess.run(
        [sys.executable, *map(str, words)], capture_output=True, text=True, env=env or os.environ, cwd=cwd, timeout=600
    )
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-4000:]
    return done.stdout


def records(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def drifting_frames(count, width=200, height=160):
    frame = make_phantom(1, width, height)[0]
    return [np.roll(frame, number % 20, axis=1) for number in range(count)]


def write_video(
    path, frames, codec="libx264", milliseconds=None, rotation=0, pixel_format="yuv420p", coding=None, **options
):
    with av.open(str(path), "w", format=options.pop("format", None), options=options) as container:
        stream = container.add_stream(codec, rate=25)
        coder = stream.codec_context
        coder.height, coder.width = frames[0].shape[:2]
        coder.pix_fmt, coder.bit_rate = pixel_format, 4_000_000
        coder.options = coding or {}
        if milliseconds:
            coder.time_base = Fraction(1, 1000)
        if rotation:
            stream.set_display_rotation(rotation)
        for number, pixels in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), format="rgb24")
            frame.pts = milliseconds[number] if milliseconds else number
            frame.time_base = Fraction(1, 1000 if milliseconds else 25)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def dicom(pixels, photometric="RGB", sop_class=uid.VLEndoscopicImageStorage, **tags):
    """A data set as sparse as those that endoscopy towers write."""
    dataset = Dataset()
    dataset.file_meta = FileMetaDataset()
    dataset.SOPClassUID, dataset.Modality = sop_class, "ES"
    dataset.StudyInstanceUID, dataset.SeriesInstanceUID = uid.generate_uid(), uid.generate_uid()
    dataset.SpecificCharacterSet = "ISO_IR 100"
    dataset.PatientName, dataset.PatientID = "Müller^Phantom", "0001"
    dataset.set_pixel_data(pixels, photometric, 8)
    dataset.update(tags)
    return dataset


def encapsulated(dataset, syntax, fragments, photometric, **tags):
    dataset.PixelData = encapsulate(fragments, has_bot=False)
    dataset["PixelData"].VR = "OB"
    dataset.file_meta.TransferSyntaxUID, dataset.PhotometricInterpretation = syntax, photometric
    dataset.update(tags)
    return dataset


def video_dicom(folder, frames, codec="libx264"):
    name, syntax = ("clip.mp4", uid.MPEG4HP41) if codec == "libx264" else ("clip.mpg", uid.MPEG2MPML)
    stream = write_video(folder / name, frames, codec).read_bytes()
    (folder / name).unlink()
    half = len(stream) // 4 * 2
    dataset = dicom(frames[0], sop_class=uid.VideoEndoscopicImageStorage, NumberOfFrames=len(frames), FrameTime=40)
    return encapsulated(dataset, syntax, [stream[:half], stream[half:]], "YBR_PARTIAL_420")


def dicom_errors(path):
    """What the validator `dciodvfy` holds against a file."""
    if not shutil.which("dciodvfy"):
        pytest.skip("dicom3tools is not installed")
    printed = subprocess.run(["dciodvfy", path], capture_output=True, text=True, errors="replace").stderr
    assert any(kind in printed.splitlines() for kind in ("Segmentation", "SCImage", "ComprehensiveSR")), printed
    return [line for line in printed.splitlines() if line.startswith("Error")]


def read_all(path, **where):
    """A file's frames, the stretches that were lost, and the error that followed, if any."""
    source, frames = open_source(path, **where), []
    try:
        for frame in source.frames:
            frames.append(frame)
    except MediaError as error:
        return frames, source.lost, str(error)
    return frames, source.lost, None


def save(dataset, path):
    dataset.save_as(path, enforce_file_format=True)
    return path
