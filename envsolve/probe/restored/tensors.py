"""torch's old functions, on top of its new ones."""

from collections import namedtuple
from functools import wraps
from typing import Any, Callable, Dict, Sequence

import torch

Function = Callable[..., Any]
_Eigen = namedtuple("_Eigen", "eigenvalues eigenvectors")
_Solved = namedtuple("_Solved", "solution LU")
_Fitted = namedtuple("_Fitted", "solution QR")


def _transform(dimensions: int, normalized: bool) -> Dict[str, Any]:
    return {"dim": tuple(range(-dimensions, 0)), "norm": "ortho" if normalized else "backward"}


def _complex(pairs: Any) -> Any:
    return torch.complex(pairs[..., 0], pairs[..., 1])


def _pairs(values: Any) -> Any:
    return torch.stack((values.real, values.imag), -1)


def fft(input: Any, signal_ndim: int, normalized: bool = False) -> Any:
    return _pairs(torch.fft.fftn(_complex(input), **_transform(signal_ndim, normalized)))


def ifft(input: Any, signal_ndim: int, normalized: bool = False) -> Any:
    return _pairs(torch.fft.ifftn(_complex(input), **_transform(signal_ndim, normalized)))


def rfft(input: Any, signal_ndim: int, normalized: bool = False, onesided: bool = True) -> Any:
    transform = torch.fft.rfftn if onesided else torch.fft.fftn
    return _pairs(transform(input, **_transform(signal_ndim, normalized)))


def irfft(
    input: Any,
    signal_ndim: int,
    normalized: bool = False,
    onesided: bool = True,
    signal_sizes: Sequence[int] = (),
) -> Any:
    values = _complex(input)
    *leading, last = values.shape[-signal_ndim:]
    sizes = tuple(signal_sizes or (*leading, 2 * last - 1 if onesided else last))
    return torch.fft.irfftn(values, s=sizes, **_transform(signal_ndim, normalized))


def callable_fft(module: Any) -> Any:
    """torch.fft was a function before it was a module. This makes it both."""
    module.__class__ = type("module", (type(module),), {"__call__": staticmethod(fft)})
    return module


def scriptable(wrapper: Function) -> Function:
    """TorchScript knows torch's functions by identity, and would try to compile a wrapper."""
    if hasattr(torch.jit, "_builtins"):
        torch.jit._builtins._register_builtin(wrapper, f"aten::{wrapper.__name__}")
    return wrapper


def stft(new: Function) -> Function:
    @wraps(new)
    def call(input: Any, *args: Any, **kwargs: Any) -> Any:
        if len(args) > 8 or kwargs.get("return_complex") is not None or input.is_complex():
            return new(input, *args, **kwargs)
        return torch.view_as_real(new(input, *args, **dict(kwargs, return_complex=True)))

    return scriptable(call)


def istft(new: Function) -> Function:
    @wraps(new)
    def call(input: Any, *args: Any, **kwargs: Any) -> Any:
        return new(input if input.is_complex() else _complex(input), *args, **kwargs)

    return scriptable(call)


def symeig(input: Any, eigenvectors: bool = False, upper: bool = True) -> Any:
    triangle = "U" if upper else "L"
    if eigenvectors:
        return _Eigen(*torch.linalg.eigh(input, UPLO=triangle))
    return _Eigen(torch.linalg.eigvalsh(input, UPLO=triangle), input.new_empty(0))


def eig(input: Any, eigenvectors: bool = False) -> Any:
    """As LAPACK gives them: a conjugate pair of vectors is a real and an imaginary column."""
    values, vectors = torch.linalg.eig(input)
    packed = torch.where(values.imag < 0, -vectors.imag, vectors.real)
    return _Eigen(_pairs(values), packed if eigenvectors else input.new_empty(0))


def solve(input: Any, A: Any) -> Any:
    batch = torch.broadcast_shapes(input.shape[:-2], A.shape[:-2])
    matrix = A.expand(*batch, *A.shape[-2:])  # or a batch of matrices may be read as vectors
    solution = torch.linalg.solve(matrix, input.expand(*batch, *input.shape[-2:]))
    return _Solved(solution, torch.linalg.lu_factor(matrix.detach())[0])


def lstsq(input: Any, A: Any) -> Any:
    """As LAPACK's gels: below the solution come rows whose squares sum to the residual."""
    right = input if input.dim() == 2 else input[:, None]
    rows, columns = A.shape
    if rows < columns:
        return _Fitted(torch.linalg.pinv(A) @ right, torch.geqrf(A.t())[0].t())
    packed, reflectors = torch.geqrf(A)
    rotated = torch.ormqr(packed, reflectors, right, transpose=True)
    top = torch.linalg.solve_triangular(packed[:columns], rotated[:columns], upper=True)
    return _Fitted(torch.cat((top, rotated[columns:])), packed)


def cholesky(input: Any, upper: bool = False) -> Any:
    return torch.linalg.cholesky(input, upper=upper)


def qr(input: Any, some: bool = True) -> Any:
    return torch.linalg.qr(input, mode="reduced" if some else "complete")


def matrix_rank(input: Any, tol: Any = None, symmetric: bool = False) -> Any:
    return torch.linalg.matrix_rank(input, atol=tol, hermitian=symmetric)


def zero_gradients(x: Any) -> None:
    if isinstance(x, torch.Tensor):
        if x.grad is not None:
            x.grad.detach_().zero_()
    elif hasattr(x, "__iter__"):
        for each in x:
            zero_gradients(each)


def sync_params(self: Any) -> None:
    if self._check_sync_bufs_pre_fwd():
        self._sync_buffers()
