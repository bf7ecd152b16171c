"""Empirical mode decomposition (Huang et al., 1998), with a fixed number of sifting iterations.

The envelopes are not-a-knot cubic splines through the extrema, mirrored at the boundaries as in Rilling et al. (2003).
Maxima and minima alternate, so one pair of arrays `x` and `y` holds the knots of both envelopes, and the neighbors of
knot `j` in its own envelope are `j - 2` and `j + 2`.

Fast-math is disabled: rounding can decide whether a point is an extremum, and all machines must agree. Indices are cast
to `uintp` in the inner loops, which removes numba's check for negative indices.
"""

import numpy as np
from numba import njit, uintp

from tidecast.features.decompose.parallel import map_over_windows

SIFTING_ITERATIONS = 10
MIN_EXTREMA = 3  # With fewer, the remaining signal is the trend.
MIRRORED_KNOTS = 4  # the maximum number of knots added at each boundary

_compile = njit(cache=True, nogil=True, error_model="numpy")


def compute_endpoints(close: np.ndarray, window: int, mode_count: int) -> np.ndarray:
    """Return the last value of each intrinsic mode function, fastest first, shape (modes, windows).

    Where a window has fewer than `mode_count` modes, the remaining values are 0.
    """
    return map_over_windows(lambda windows: _decompose_windows(windows, mode_count), close, window)


@_compile
def _decompose_windows(windows: np.ndarray, mode_count: int) -> np.ndarray:
    """Extract the modes of each row in turn. Overwrites `windows` with the residuals."""
    row_count, length = windows.shape
    endpoints = np.zeros((mode_count, row_count))
    # Work buffers, allocated once for all rows.
    mode = np.empty(length)
    extrema = np.empty(length, np.int64)
    is_piece_start = np.zeros(length, np.uintp)
    knot_buffers = np.zeros((6, length + 2 * MIRRORED_KNOTS))
    pieces = np.zeros((length + 2 * MIRRORED_KNOTS, 5))
    for row in range(row_count):
        residual = windows[row]
        for k in range(mode_count):
            for i in range(length):
                mode[i] = residual[i]
            if not _sift_mode(mode, extrema, knot_buffers, pieces, is_piece_start):
                break
            for i in range(length):
                residual[i] -= mode[i]
            endpoints[k, row] = mode[-1]
    return endpoints


@_compile
def _sift_mode(
    mode: np.ndarray, extrema: np.ndarray, knot_buffers: np.ndarray, pieces: np.ndarray, is_piece_start: np.ndarray
) -> bool:
    """Reduce `mode` in place to its fastest oscillation. Return False if it has too few extrema."""
    x = knot_buffers[0]
    y = knot_buffers[1]
    slope = knot_buffers[2]
    curvature = knot_buffers[3]
    superdiagonal = knot_buffers[4]
    inverse_width = knot_buffers[5]
    for _ in range(SIFTING_ITERATIONS):
        extremum_count = _find_extrema(mode, extrema)
        if extremum_count < MIN_EXTREMA:
            return False
        for j in range(extremum_count):
            x[MIRRORED_KNOTS + j] = extrema[j]
            y[MIRRORED_KNOTS + j] = mode[uintp(extrema[j])]
        first_knot = _extend_knots(x, y, MIRRORED_KNOTS, -1, extremum_count, 0, mode[0])
        last_knot = _extend_knots(x, y, MIRRORED_KNOTS + extremum_count - 1, 1, extremum_count, len(mode) - 1, mode[-1])
        knot_x = x[first_knot : last_knot + 1]
        knot_y = y[first_knot:]
        _fit_splines(knot_x, knot_y, slope, curvature, superdiagonal, inverse_width)
        _remove_envelope_mean(mode, knot_x, knot_y, slope, curvature, inverse_width, pieces, is_piece_start)
    return True


@_compile
def _find_extrema(signal: np.ndarray, extrema: np.ndarray) -> int:
    """Write the indices of the extrema to `extrema`, and return their number. A plateau counts at its middle."""
    plateau_start = 1
    while plateau_start < len(signal) and signal[plateau_start] == signal[0]:
        plateau_start += 1
    count = 0
    is_rising = plateau_start < len(signal) and signal[plateau_start] > signal[0]
    for i in range(plateau_start, len(signal) - 1):
        step = signal[uintp(i + 1)] - signal[uintp(i)]
        if step != 0:
            # Write unconditionally and advance only at a change of direction, to avoid an unpredictable branch.
            extrema[uintp(count)] = (plateau_start + i) >> 1
            count += (step > 0) != is_rising
            is_rising = step > 0
            plateau_start = i + 1
    return count


@_compile
def _extend_knots(
    x: np.ndarray, y: np.ndarray, outer: int, direction: int, extremum_count: int, boundary_x: int, boundary_y: float
) -> int:
    """Add mirrored knots until they pass the boundary, and return the index of the last one added.

    `outer` is the index of the knot nearest to the boundary. `direction` is -1 at the start and 1 at the end.
    """
    if (boundary_y - y[outer - direction]) * (y[outer] - y[outer - direction]) <= 0:
        # The boundary value lies beyond the nearest opposite extremum, so it counts as an extremum itself.
        x[outer + direction] = boundary_x
        y[outer + direction] = boundary_y
        for j in range(MIRRORED_KNOTS - 1):
            x[outer + direction * (j + 2)] = 2 * boundary_x - x[outer - direction * j]
            y[outer + direction * (j + 2)] = y[outer - direction * j]
        return outer + direction * MIRRORED_KNOTS

    added_count = min(MIRRORED_KNOTS, extremum_count - 1)
    if (2 * x[outer] - x[outer - direction * (added_count - 1)] - boundary_x) * direction >= 0:
        # Reflect about the outermost extremum.
        for j in range(1, added_count + 1):
            x[outer + direction * j] = 2 * x[outer] - x[outer - direction * j]
            y[outer + direction * j] = y[outer - direction * j]
        return outer + direction * added_count

    # That reflection would not reach the boundary, so reflect about the boundary instead.
    added_count = min(MIRRORED_KNOTS, extremum_count - extremum_count % 2)
    for j in range(added_count):
        source = outer - direction * (j ^ 1)  # Swapping each pair keeps every knot in its own envelope.
        x[outer + direction * (j + 1)] = 2 * boundary_x - x[source]
        y[outer + direction * (j + 1)] = y[source]
    return outer + direction * added_count


@_compile
def _fit_splines(
    x: np.ndarray,
    y: np.ndarray,
    slope: np.ndarray,
    curvature: np.ndarray,
    superdiagonal: np.ndarray,
    inverse_width: np.ndarray,
) -> None:
    """Fit both envelopes at once, solving their tridiagonal systems with the Thomas algorithm.

    Writes the secant `slope` and the `inverse_width` of each spline piece, and the `curvature` at each knot, which is
    the second derivative divided by 6. `superdiagonal` is a work buffer.
    """
    knot_count = len(x)
    for j in range(knot_count - 2):
        inverse_width[j] = 1 / (x[j + 2] - x[j])
        slope[j] = (y[j + 2] - y[j]) * inverse_width[j]

    # Forward elimination. The not-a-knot condition modifies the first and the last equation of each envelope.
    superdiagonal[0] = superdiagonal[1] = 0
    curvature[0] = curvature[1] = 0
    for i in range(knot_count - 4):
        left_width = x[i + 2] - x[i]
        right_width = x[i + 4] - x[i + 2]
        slope_change = slope[i + 2] - slope[i]
        if i < 2:
            lower = 0.0
            diagonal = left_width + 2 * right_width
            upper = right_width - left_width
            right_side = slope_change * right_width / (left_width + right_width)
        elif i >= knot_count - 6:
            lower = left_width - right_width
            diagonal = 2 * left_width + right_width
            upper = 0.0
            right_side = slope_change * left_width / (left_width + right_width)
        else:
            lower = left_width
            diagonal = 2 * (left_width + right_width)
            upper = right_width
            right_side = slope_change
        inverse_pivot = 1 / (diagonal - lower * superdiagonal[i])
        superdiagonal[i + 2] = upper * inverse_pivot
        curvature[i + 2] = (right_side - lower * curvature[i]) * inverse_pivot

    # Back substitution, followed by linear extrapolation to the four end knots.
    for i in range(knot_count - 5, 1, -1):
        curvature[uintp(i)] -= superdiagonal[uintp(i)] * curvature[uintp(i + 2)]
    for end, step in ((0, 2), (1, 2), (knot_count - 2, -2), (knot_count - 1, -2)):
        near = end + step
        far = end + 2 * step
        curvature[end] = curvature[near] + (curvature[near] - curvature[far]) * (x[near] - x[end]) / (x[far] - x[near])

    if knot_count == 7:  # The second envelope has only three knots, so it is a natural spline.
        curvature[1] = 0
        curvature[3] = (slope[3] - slope[1]) / (2 * (x[5] - x[1]))
        curvature[5] = 0


@_compile
def _remove_envelope_mean(
    mode: np.ndarray,
    x: np.ndarray,
    y: np.ndarray,
    slope: np.ndarray,
    curvature: np.ndarray,
    inverse_width: np.ndarray,
    pieces: np.ndarray,
    is_piece_start: np.ndarray,
) -> None:
    """Subtract the mean of the two envelopes from `mode`.

    Between consecutive knots that mean is a single cubic. Each row of `pieces` holds its four coefficients, followed by
    the knot about which it is expanded. `is_piece_start` is all zeros on entry and on return.
    """
    first_piece = 0
    # The coefficients of the other envelope's cubic, a + b t + c t^2 + d t^3, expanded about the previous knot.
    a = b = c = d = 0.0
    for j in range(len(x) - 2):
        knot = x[j]
        # Move the origin of the other envelope's cubic to this knot.
        shift = knot - x[uintp(max(j - 1, 0))]
        a = a + shift * (b + shift * (c + shift * d))
        b = b + shift * (2 * c + 3 * shift * d)
        c = c + 3 * shift * d

        tangent = slope[j] - (x[j + 2] - knot) * (2 * curvature[j] + curvature[j + 2])
        own = (y[j], tangent, 3 * curvature[j], (curvature[j + 2] - curvature[j]) * inverse_width[j])
        pieces[j, 0] = (a + own[0]) / 2
        pieces[j, 1] = (b + own[1]) / 2
        pieces[j, 2] = (c + own[2]) / 2
        pieces[j, 3] = (d + own[3]) / 2
        pieces[j, 4] = knot
        a, b, c, d = own
        if knot <= 0:
            first_piece = j
        elif knot < len(mode):
            is_piece_start[uintp(knot)] = 1

    piece = uintp(first_piece)
    for i in range(len(mode)):
        piece += is_piece_start[i]
        is_piece_start[i] = 0
        t = i - pieces[piece, 4]
        mode[i] -= pieces[piece, 0] + t * (pieces[piece, 1] + t * (pieces[piece, 2] + t * pieces[piece, 3]))
