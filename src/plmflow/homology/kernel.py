"""The inner loop of local alignment, with one sequence in each SIMD lane, compiled for the processor at hand.

It is Gotoh's recurrence in Rognes's layout. Libraries take one query at a time, and so look up the lanes' scores anew
for each. Here that table is made once and serves thousands of queries.
"""

import ctypes
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from threading import Lock

import llvmlite.binding as llvm
import numpy as np

from plmflow.core.arrow import Bytes, Indices

VECTOR_BYTES = 64
# The last letter pads the shorter lanes, and must score below zero against every other.
LETTERS = 24

# The lanes' sequences run along the columns, and the query along the rows. Each row's state is the best score that
# ends in the cell to its left, and the best that ends there in a gap.
_SOURCE = """
declare {V} @llvm.smax.{suffix}({V}, {V})
declare {V} @llvm.sadd.sat.{suffix}({V}, {V})

; Two vectors of 256 bits hide each other's latency, and so are faster than one of 512.
define void @align(ptr %table, i64 %columns, ptr %letters, ptr %starts, ptr %stops, i64 %queries, ptr %state, ptr %out)
    "prefer-vector-width"="256" "min-legal-vector-width"="256" {{
entry:
  br label %query
query:
  %q = phi i64 [0, %entry], [%next_q, %query_done]
  %start_at = getelementptr i64, ptr %starts, i64 %q
  %stop_at = getelementptr i64, ptr %stops, i64 %q
  %start = load i64, ptr %start_at
  %stop = load i64, ptr %stop_at
  %text = getelementptr i8, ptr %letters, i64 %start
  %rows = sub i64 %stop, %start
  br label %clear
clear:
  %k = phi i64 [0, %query], [%next_k, %clear]
  %first_at = getelementptr [2 x {V}], ptr %state, i64 %k, i64 0
  %second_at = getelementptr [2 x {V}], ptr %state, i64 %k, i64 1
  store {V} {zero}, ptr %first_at
  store {V} {zero}, ptr %second_at
  %next_k = add i64 %k, 1
  %more_to_clear = icmp ult i64 %next_k, %rows
  br i1 %more_to_clear, label %clear, label %column
column:
  %j = phi i64 [0, %clear], [%next_j, %column_done]
  %best_before = phi {V} [{zero}, %clear], [%next_best, %column_done]
  %scores = getelementptr [{letters} x {V}], ptr %table, i64 %j
  br label %cell
cell:
  %i = phi i64 [0, %column], [%next_i, %cell]
  %best = phi {V} [%best_before, %column], [%next_best, %cell]
  %diagonal = phi {V} [{zero}, %column], [%left, %cell]
  %gap_above = phi {V} [{zero}, %column], [%gap_down, %cell]
  %letter_at = getelementptr i8, ptr %text, i64 %i
  %letter = load i8, ptr %letter_at
  %score_at = getelementptr {V}, ptr %scores, i8 %letter
  %left_at = getelementptr [2 x {V}], ptr %state, i64 %i, i64 0
  %gap_at = getelementptr [2 x {V}], ptr %state, i64 %i, i64 1
  %score = load {V}, ptr %score_at
  %left = load {V}, ptr %left_at
  %gap_left = load {V}, ptr %gap_at

  %sum = {add[0]} %diagonal, {add[1]} %score{add[2]}
  %paired = {max}({V} %sum, {V} {zero})
  %next_best = {max}({V} %best, {V} %paired)
  %paired_or_left = {max}({V} %paired, {V} %gap_left)
  %here = {max}({V} %paired_or_left, {V} %gap_above)
  %opened = {add[0]} %here, {add[1]} {opening}{add[2]}
  %longer_left = {add[0]} %gap_left, {add[1]} {extending}{add[2]}
  %longer_above = {add[0]} %gap_above, {add[1]} {extending}{add[2]}
  %gap_right = {max}({V} %longer_left, {V} %opened)
  %gap_down = {max}({V} %longer_above, {V} %opened)

  store {V} %here, ptr %left_at
  store {V} %gap_right, ptr %gap_at
  %next_i = add i64 %i, 1
  %more_rows = icmp ult i64 %next_i, %rows
  br i1 %more_rows, label %cell, label %column_done
column_done:
  %next_j = add i64 %j, 1
  %more_columns = icmp ult i64 %next_j, %columns
  br i1 %more_columns, label %column, label %query_done
query_done:
  %out_at = getelementptr {V}, ptr %out, i64 %q
  store {V} %next_best, ptr %out_at
  %next_q = add i64 %q, 1
  %more_queries = icmp ult i64 %next_q, %queries
  br i1 %more_queries, label %query, label %done
done:
  ret void
}}
"""
_COMPILING = Lock()


@dataclass(frozen=True)
class Coded:
    """Sequences, none of them empty, as stretches of one array of letters below `LETTERS`."""

    letters: Bytes
    starts: Indices
    stops: Indices

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, rows: Indices | slice) -> "Coded":
        return Coded(self.letters, np.ascontiguousarray(self.starts[rows]), np.ascontiguousarray(self.stops[rows]))

    @property
    def lengths(self) -> Indices:
        return self.stops - self.starts


def best_scores(queries: Coded, targets: Coded, matrix: Indices, gaps: tuple[int, int], bits: int) -> Indices:
    """Return each query's best local score with each target. `gaps` are the costs of a gap's first and later residues.

    With 8 or 16 bits a score stops at 2 ** bits - 1. With more, the caller must know that it fits.
    """
    with _COMPILING:
        align, _ = _compiled(bits, *gaps)
    lanes, kind = VECTOR_BYTES * 8 // bits, f"i{bits // 8}"
    scores = np.empty((len(queries), len(targets)), np.int64)
    state, out = _aligned((queries.lengths.max(initial=0), 2, lanes), kind), _aligned((len(queries), lanes), kind)
    for first in range(0, len(targets) if len(queries) else 0, lanes):
        some = targets[first : first + lanes]
        columns = np.full((some.lengths.max(), lanes), LETTERS - 1, np.uint8)
        for lane, (start, stop) in enumerate(zip(some.starts, some.stops, strict=True)):
            columns[: stop - start, lane] = some.letters[start:stop]
        table = _aligned((len(columns), LETTERS, lanes), kind)
        table[:] = matrix.astype(kind)[columns].transpose(0, 2, 1)
        of_queries = (array.ctypes.data for array in (queries.letters, queries.starts, queries.stops))
        align(table.ctypes.data, len(columns), *of_queries, len(queries), state.ctypes.data, out.ctypes.data)
        scores[:, first : first + lanes] = out[:, : len(some)]
    return scores - _zero(bits)


def _zero(bits: int) -> int:
    """Narrow scores count from the type's least value, so that saturating there keeps an alignment local for free."""
    return -(1 << bits - 1) if bits <= 16 else 0


def _aligned(shape: tuple[int, ...], kind: str) -> np.typing.NDArray[np.signedinteger]:
    size = int(np.prod(shape)) * np.dtype(kind).itemsize
    memory = np.empty(size + VECTOR_BYTES, np.uint8)
    return memory[-memory.ctypes.data % VECTOR_BYTES :][:size].view(kind).reshape(shape)


@cache
def _compiled(bits: int, opening: int, extending: int) -> tuple[Callable[..., None], object]:
    """Return the function, and the engine whose memory it lives in. Compiling takes a hundredth of a second."""
    lanes = VECTOR_BYTES * 8 // bits
    vector, suffix = f"<{lanes} x i{bits}>", f"v{lanes}i{bits}"
    # Processors have a saturating sum only for 8 and 16 bits.
    saturating = f"call {vector} @llvm.sadd.sat.{suffix}({vector}", vector, ")"
    constants = {"zero": _zero(bits), "opening": -opening, "extending": -extending}
    source = _SOURCE.format(
        V=vector,
        suffix=suffix,
        letters=LETTERS,
        add=saturating if bits <= 16 else (f"add {vector}", "", ""),
        max=f"call {vector} @llvm.smax.{suffix}",
        **{name: f"splat (i{bits} {value})" for name, value in constants.items()},
    )
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    machine = llvm.Target.from_default_triple().create_target_machine(
        cpu=llvm.get_host_cpu_name(), features=llvm.get_host_cpu_features().flatten(), opt=3
    )
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(source), machine)
    engine.finalize_object()
    return ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 8)(engine.get_function_address("align")), engine
