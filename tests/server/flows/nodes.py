from framelane.workflows import node, transform

mirror = transform.using(resize=120, flip="horizontal")


@node
def rotate_colours(frames):
    if not any(frame.pixels.any() for frame in frames):
        raise ZeroDivisionError("every frame is black")
    return [frame.pixels[:, :, [2, 0, 1]] for frame in frames]
