"""The tape's interpreter in machine code, which LLVM compiles in memory, once for all tapes."""

import ctypes
import threading
from collections.abc import Callable
from functools import cache, partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from llvmlite import binding, ir

from bnx.tensor.factor import Array
from bnx.tensor.instructions import LANES, Indices, Instruction, Operation, Tape
from bnx.tensor.underflow import report_underflow

_INT, _DOUBLE, _SMALL = ir.IntType(64), ir.DoubleType(), ir.IntType(32)
_TERM = np.dtype([("a", np.int32), ("b", np.int32), ("weight", np.float64)])
_CACHE_LINE = 64
_REUSED_BYTES = 30 << 20
_SCATTER = len(Operation)  # added to an operation, for a loop that scatters its terms
_SCATTER_TERMS, _SCATTER_GROUP = 1000, 2  # the fewest for that to pay: in all, and in a mean group
_compiling = threading.RLock()


class _Loop(NamedTuple):
    """An instruction's terms, in groups that share a row. Each array but `rows` is by term."""

    kind: int
    rows: Indices
    group: Indices
    a: Indices
    b: Indices
    weights: Array


def _loops(instruction: Instruction) -> list[_Loop]:
    """Groups that each sum to a row; or that each read one as `a`, and add to others.

    Evidence leaves most rows of a large adjoint 0 in all lanes, and their groups are skipped.
    Either way a row gets its terms in their order, and adding 0 changes no byte.
    """
    operation, start, size, out, a, b, weights = instruction
    gathering = _Loop(operation, np.arange(start, start + size), out, a, b, weights)
    if len(a) < _SCATTER_TERMS or operation == Operation.QUOTIENT:
        return [gathering]
    is_first = np.diff(a, prepend=-1) != 0
    if len(a) < _SCATTER_GROUP * is_first.sum():
        return [gathering]
    clearing = _Loop(operation, gathering.rows, out[:0], a[:0], b[:0], weights[:0])
    groups = a[is_first], is_first.cumsum() - 1
    return [clearing, _Loop(_SCATTER + operation, *groups, start + out, b, weights)]


class NativeTape:
    def __init__(self, tape: Tape) -> None:
        kinds, rows, groups, *fields = zip(*chain.from_iterable(map(_loops, tape.instructions)))
        sizes = list(map(len, rows))
        firsts, loop = np.cumsum([0, *sizes]), np.arange(len(sizes)).repeat(sizes)
        # For each term, the place of its group among those of all loops.
        group = np.concatenate(groups) + firsts[:-1].repeat(list(map(len, groups)))
        lengths = np.bincount(group, minlength=firsts[-1])
        # Within a loop, sums of one length run together, so that branches are predicted.
        order = np.lexsort((lengths * (np.array(kinds) < _SCATTER)[loop], loop))
        by_group = np.argsort(np.argsort(order)[group], kind="stable")
        terms = np.empty(len(group), _TERM)
        for name, parts in zip(("a", "b", "weight"), fields):
            terms[name] = np.concatenate(parts)[by_group]
        shared_rows, first_terms = (
            np.concatenate(rows)[order],
            np.append(0, lengths[order].cumsum()),
        )
        self._tables = _table(kinds, firsts), _table(shared_rows, first_terms), terms
        addresses = [each.ctypes.data for each in self._tables]
        self._header = np.array([*addresses, len(sizes), *tape[1:5]])
        self._address = self._header.ctypes.data
        self._rows, self._results = tape.rows, tape.rows - tape.outputs
        with _compiling:
            self._kernels = _compiled()[0]

    def run(self, parameters: Array, inputs: Array) -> tuple[Array, Array]:
        inputs, cases = np.ascontiguousarray(inputs, float), inputs.shape[1]
        outputs, whole = np.empty((self._results, cases)), cases - cases % LANES
        gradients = np.zeros((len(parameters), LANES))
        rows = np.empty(self._rows * (LANES if whole else 1) + _CACHE_LINE)
        aligned = -(-_address(rows) // _CACHE_LINE) * _CACHE_LINE
        arrays = [_address(each) for each in (parameters, gradients, inputs, outputs)]
        for kernel, first, stop in zip(self._kernels, (0, whole), (whole, cases)):
            if first < stop:
                kernel(self._address, aligned, *arrays, cases, first, stop)
        report_underflow()
        return outputs, gradients.sum(1) if len(parameters) else parameters


def _address(array: Any) -> int:
    """Quicker than `array.ctypes.data`, which counts in a single case."""
    return ctypes.addressof(ctypes.c_char.from_buffer(array)) if array.size else 0


def _table(what: Any, firsts: Any) -> Any:
    """Pairs of what to do and where its parts start; one more pair marks the end."""
    return np.column_stack([np.append(what, 0), firsts]).astype(np.int32)


def machine_code(assembly: str) -> Any:
    """The engine that holds this LLVM assembly, compiled for this processor."""
    with _compiling:
        binding.initialize_native_target()
        binding.initialize_native_asmprinter()
        machine = binding.Target.from_default_triple().create_target_machine(
            binding.get_host_cpu_name(), binding.get_host_cpu_features().flatten(), jit=True
        )
        engine = binding.create_mcjit_compiler(binding.parse_assembly(assembly), machine)
        engine.finalize_object()
    return engine


@cache
def _compiled() -> tuple[list[Any], Any]:
    """The kernels for `LANES` cases and for one, and the engine that owns their memory."""
    # Once so large an array has been freed, glibc keeps the memory of each block for the next.
    # Otherwise it hands the pages back, and faulting them in again takes a sixth of a job's time.
    np.empty(_REUSED_BYTES, np.uint8)
    module = ir.Module()
    names = [_Kernel(module, lanes).name for lanes in (LANES, 1)]
    engine = machine_code(str(module))
    signature = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 9)
    return [signature(engine.get_function_address(name)) for name in names], engine


class _Kernel:
    """Writes the interpreter for vectors of so many cases. It never fuses a product with a sum."""

    def __init__(self, module: Any, lanes: int) -> None:
        self.name, self._lanes, self._vector = f"run{lanes}", lanes, ir.VectorType(_DOUBLE, lanes)
        self._zero = self._vector([0.0] * lanes)
        function = ir.Function(module, ir.FunctionType(ir.VoidType(), [_INT] * 9), self.name)
        self._code = code = ir.IRBuilder(function.append_basic_block())
        header, self._values, parameters, gradients, inputs, outputs, *cases = function.args
        fields = [self._load(header, _INT(place), _INT) for place in range(8)]
        self._instructions, self._rows, self._terms, count, shared, given, results, rows = fields
        (width, first, stop), first_input = cases, code.add(shared, shared)

        def load_parameter(row: Any) -> None:
            self._store(self._spread(self._load(parameters, row, _DOUBLE)), row)

        def one_block(case: Any) -> None:
            def in_matrix(matrix: Any, row: Any, width: Any = width, column: Any = case) -> Any:
                return self._at(matrix, code.add(code.mul(row, width), column), _DOUBLE)

            def load(row: Any) -> None:
                value = code.load(in_matrix(inputs, row), align=8, typ=self._vector)
                self._store(value, code.add(first_input, row))

            def store(row: Any) -> None:
                code.store(self._value(row), in_matrix(outputs, code.sub(row, results)), 8)

            def add_gradient(row: Any) -> None:
                place = in_matrix(gradients, row, _INT(LANES), code.urem(case, _INT(LANES)))
                total = code.load(place, align=8, typ=self._vector)
                code.store(code.fadd(total, self._value(code.add(shared, row))), place, 8)

            self._loop(_INT(0), given, load)
            self._loop(_INT(0), count, self._instruction)
            self._loop(results, rows, store)
            self._loop(_INT(0), shared, add_gradient)

        self._loop(_INT(0), shared, load_parameter)
        self._loop(first, stop, one_block, step=lanes)
        code.ret_void()

    def _instruction(self, place: Any) -> None:
        code = self._code
        kind, first, stop = self._entry(self._instructions, place)
        bodies = [partial(self._gather, operation) for operation in Operation]
        bodies += [partial(self._scatter, each) for each in (Operation.SUM, Operation.PRODUCTS)]
        for own, body in enumerate(bodies):
            with code.if_then(code.icmp_signed("==", kind, _INT(own))):
                self._loop(first, stop, body)

    def _gather(self, operation: Operation, place: Any) -> None:
        target, first, stop = self._entry(self._rows, place)

        def add_term(term: Any, total: Any) -> Any:
            a = self._value(self._small(self._terms, term, 4, 0))
            return self._plus_term(total, operation, term, a)

        self._store(self._loop(first, stop, add_term, self._zero), target)

    def _scatter(self, operation: Operation, place: Any) -> None:
        code, (source, first, stop) = self._code, self._entry(self._rows, place)
        a, flags = self._value(source), ir.IntType(self._lanes)

        def add_term(term: Any) -> None:
            target = self._small(self._terms, term, 4, 0)
            self._store(self._plus_term(self._value(target), operation, term, a), target)

        nonzero = code.bitcast(code.fcmp_unordered("!=", a, self._zero), flags)
        with code.if_then(code.icmp_unsigned("!=", nonzero, flags(0))):
            self._loop(first, stop, add_term)

    def _plus_term(self, total: Any, operation: Operation, term: Any, a: Any) -> Any:
        code, b = self._code, self._value(self._small(self._terms, term, 4, 1))
        if operation == Operation.QUOTIENT:
            return code.select(code.fcmp_ordered(">", b, self._zero), code.fdiv(a, b), self._zero)
        weight = self._load(self._terms, code.add(code.add(term, term), _INT(1)), _DOUBLE)
        product = code.fmul(self._spread(weight), a)
        return code.fadd(total, product if operation == Operation.SUM else code.fmul(product, b))

    def _spread(self, number: Any) -> Any:
        """The same in every lane."""
        code, zero = self._code, self._zero
        first_lane = ir.VectorType(_SMALL, self._lanes)([0] * self._lanes)
        return code.shuffle_vector(code.insert_element(zero, number, _SMALL(0)), zero, first_lane)

    def _entry(self, table: Any, place: Any) -> list[Any]:
        """What to do, where its parts start, and where those of the next entry do."""
        return [self._small(table, place, 2, field) for field in (0, 1, 3)]

    def _small(self, table: Any, place: Any, width: int, field: int) -> Any:
        code = self._code
        index = code.add(code.mul(place, _INT(width)), _INT(field))
        return code.zext(self._load(table, index, _SMALL), _INT)

    def _at(self, address: Any, index: Any, kind: Any) -> Any:
        pointer = self._code.inttoptr(address, ir.PointerType())
        return self._code.gep(pointer, [index], source_etype=kind)

    def _load(self, address: Any, index: Any, kind: Any) -> Any:
        return self._code.load(self._at(address, index, kind), align=4, typ=kind)

    def _value(self, row: Any) -> Any:
        return self._load(self._values, row, self._vector)

    def _store(self, value: Any, row: Any) -> None:
        self._code.store(value, self._at(self._values, row, self._vector), 8)

    def _loop(
        self, start: Any, stop: Any, body: Callable[..., Any], state: Any = None, step: int = 1
    ) -> Any:
        """`for index in range(start, stop, step): state = body(index, state)`, or without state."""
        code, before = self._code, self._code.block
        head, inside, after = (code.append_basic_block() for _ in range(3))
        code.branch(head)
        code.position_at_end(head)
        firsts = [start] if state is None else [start, state]
        variables = [code.phi(each.type) for each in firsts]
        code.cbranch(code.icmp_signed("<", variables[0], stop), inside, after)
        code.position_at_end(inside)
        state = body(*variables)
        laters = code.add(variables[0], _INT(step)), state
        for variable, first, later in zip(variables, firsts, laters):
            variable.add_incoming(first, before)
            variable.add_incoming(later, code.block)
        code.branch(head)
        code.position_at_end(after)
        return variables[-1]
