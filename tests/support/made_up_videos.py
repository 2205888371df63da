"""Videos of still pictures."""

import av

_FRAME_RATE = 5


def write_video(path, shots, rotation=0, lossless=False):
    """Write each picture for its seconds. A player is to turn them by `rotation`, counter-clockwise."""
    with av.open(str(path), "w") as container:
        stream = container.add_stream("png" if lossless else "mpeg4", rate=_FRAME_RATE)
        stream.pix_fmt = "rgb24" if lossless else "yuv420p"
        stream.height, stream.width = shots[0][0].shape[:2]
        if rotation:
            stream.set_display_rotation(rotation)
        for pixels, seconds in shots:
            for _ in range(round(seconds * _FRAME_RATE)):
                container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, format="rgb24")))
        container.mux(stream.encode())
