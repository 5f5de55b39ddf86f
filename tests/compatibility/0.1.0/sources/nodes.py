from framelane.workflows import node


@node
def rotate_colours(frames):
    return [frame.pixels[:, :, [2, 0, 1]] for frame in frames]
