"""Seeded random programs of views, copies and in-place writes, as Python source."""

import random

import torch

SHAPE = (2, 3, 4)


def choose_expression(generator, name, tensor):
    """A view of `tensor`, or an op that gives a view or a copy depending on the strides."""
    axis, other_axis = (generator.randrange(max(tensor.ndim, 1)) for _ in range(2))
    size = tensor.shape[axis] if tensor.ndim else 1
    start = generator.randrange(-size, max(size, 1))
    leading_axes = ":, " * axis
    suffix = generator.choice(
        [
            f"[{leading_axes}{start}]",
            f"[{leading_axes}{start}:]",
            f"[{leading_axes}:{start}]",
            f"[{leading_axes}{start}::2]",
            f".transpose({axis}, {other_axis})",
            f".movedim({axis}, {other_axis})",
            f".unsqueeze({axis})",
            ".squeeze()",
            f".narrow({axis}, {start}, 1)",
            f".diagonal({generator.randrange(-1, 2)}, {axis}, {other_axis})",
            f".split(2, {axis})[-1]",
            f".chunk(2, {axis})[0]",
            f".unbind({axis})[{start}]",
            f".unfold({axis}, 2, 2)",
            f".unflatten({axis}, (2, -1))",
            ".view(-1)",
            ".reshape(2, -1)",
            ".reshape(-1, 2)",
            f".flatten({axis})",
            ".contiguous()",
            ".to(torch.float32)",
            ".float().detach()",
            ".double().float()",
            ".clone()",
            f".expand(1, *{name}.shape)",
            ".mul(0.5)",
            ".as_strided((2, 2), (1, 2))",
            f".type_as({name})",
        ]
    )
    return generator.choice([name + suffix] * 15 + [f"torch.nn.functional.dropout({name}, 0.5, False)"])


def choose_write(generator, name, other_name):
    number = generator.randrange(1, 9)
    return generator.choice(
        [
            f"{name}.add_({number})",
            f"{name}.mul_(-0.5)",
            f"{name}.relu_()",
            f"{name}.fill_({number})",
            f"{name}.zero_()",
            f"{name}.clamp_(-1, {number})",
            f"{name}.masked_fill_({name} > 0.3, {number})",
            f"{name} -= {other_name}.mean()",
            f"{name}[..., -1] = {number}",
            f"{name}[None][{name}[None] < 0.1] = {number}",
            f"{name}[torch.tensor([0])] += {number}",
            f"{name}.copy_({name}.flip(0))",
            f"torch.sin({name}.clone(), out={name})",
            f"{name}.unsqueeze_(0)",
            f"{name}.transpose_(0, -1)",
        ]
    )


def generate_program(seed, step_count=14):
    """Returns statements that compute the tensors `t0`, `t1` and so on from `x`, and the number of those tensors."""
    generator = random.Random(seed)
    statements = ["t0 = x + 1"]
    tensor_count = 1
    while len(statements) <= step_count:
        variables = run_statements(statements, torch.zeros(SHAPE))
        # Recent tensors are preferred, which makes long chains of views.
        name = f"t{max(generator.randrange(tensor_count) for _ in range(2))}"
        is_write = generator.random() < 0.4
        if is_write:
            statement = choose_write(generator, name, f"t{generator.randrange(tensor_count)}")
        else:
            statement = f"t{tensor_count} = {choose_expression(generator, name, variables[name])}"
        try:
            variables = run_statements([*statements, statement], torch.zeros(SHAPE))
        except (RuntimeError, IndexError):
            continue
        if is_write or variables[f"t{tensor_count}"].numel() > 0:
            statements.append(statement)
            tensor_count += not is_write
    return statements, tensor_count


def run_statements(statements, x):
    variables = {"torch": torch, "x": x}
    exec("\n".join(statements), variables)
    return variables
