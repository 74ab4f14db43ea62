"""The tape's interpreter in machine code, which LLVM compiles in memory, once for all tapes."""

import ctypes
import threading
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
from llvmlite import binding, ir

from bnx.tensor.factor import Array
from bnx.tensor.instructions import LANES, Operation, Tape
from bnx.tensor.underflow import report_underflow

_INT, _DOUBLE, _SMALL = ir.IntType(64), ir.DoubleType(), ir.IntType(32)
_TERM = np.dtype([("a", np.int32), ("b", np.int32), ("weight", np.float64)])
_CACHE_LINE = 64
_REUSED_BYTES = 30 << 20
_compiling = threading.Lock()


class NativeTape:
    def __init__(self, tape: Tape) -> None:
        operations, starts, sizes, out, a, b, weights = zip(*tape.instructions)
        firsts = np.cumsum([0, *sizes])
        # For each term, the place of its row among those of all instructions.
        row = np.concatenate(out) + firsts[:-1].repeat(list(map(len, out)))
        lengths = np.bincount(row, minlength=firsts[-1])
        # Within an instruction, rows of one length run together, so that branches are predicted.
        order = np.lexsort((lengths, np.arange(len(sizes)).repeat(sizes)))
        by_row = np.argsort(np.argsort(order)[row], kind="stable")
        terms = np.empty(len(row), _TERM)
        for field, parts in zip(("a", "b", "weight"), (a, b, weights)):
            terms[field] = np.concatenate(parts)[by_row]
        targets = (np.arange(firsts[-1]) + (starts - firsts[:-1]).repeat(sizes))[order]
        first_terms = np.append(0, lengths[order].cumsum())
        self._tables = _table(operations, firsts), _table(targets, first_terms), terms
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


def _address(array: Array) -> int:
    """Quicker than `array.ctypes.data`, which counts in a single case."""
    return ctypes.addressof(ctypes.c_char.from_buffer(array)) if array.size else 0


def _table(what: Any, firsts: Any) -> Any:
    """Pairs of what to do and where its parts start; one more pair marks the end."""
    return np.column_stack([np.append(what, 0), firsts]).astype(np.int32)


@cache
def _compiled() -> tuple[list[Any], Any]:
    """The kernels for `LANES` cases and for one, and the engine that owns their memory."""
    # Once so large an array has been freed, glibc keeps the memory of each block for the next.
    # Otherwise it hands the pages back, and faulting them in again takes a sixth of a job's time.
    np.empty(_REUSED_BYTES, np.uint8)
    module = ir.Module()
    names = [_Kernel(module, lanes).name for lanes in (LANES, 1)]
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    machine = binding.Target.from_default_triple().create_target_machine(
        binding.get_host_cpu_name(), binding.get_host_cpu_features().flatten(), jit=True
    )
    engine = binding.create_mcjit_compiler(binding.parse_assembly(str(module)), machine)
    engine.finalize_object()
    signature = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 9)
    return [signature(engine.get_function_address(name)) for name in names], engine


class _Kernel:
    """Writes the interpreter for vectors of so many cases. It never fuses a product with a sum."""

    def __init__(self, module: Any, lanes: int) -> None:
        self.name, self._lanes, self._vector = f"run{lanes}", lanes, ir.VectorType(_DOUBLE, lanes)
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
        operation, first, stop = self._entry(self._instructions, place)
        for own in Operation:
            with code.if_then(code.icmp_signed("==", operation, _INT(int(own)))):
                self._loop(first, stop, partial(self._fill_row, own))

    def _fill_row(self, operation: Operation, place: Any) -> None:
        code, zero = self._code, self._vector([0.0] * self._lanes)
        target, first, stop = self._entry(self._rows, place)

        def add_term(term: Any, total: Any) -> Any:
            a, b = (self._value(self._small(self._terms, term, 4, field)) for field in (0, 1))
            if operation == Operation.QUOTIENT:
                return code.select(code.fcmp_ordered(">", b, zero), code.fdiv(a, b), zero)
            weight = self._load(self._terms, code.add(code.add(term, term), _INT(1)), _DOUBLE)
            product = code.fmul(self._spread(weight), a)
            return code.fadd(
                total, product if operation == Operation.SUM else code.fmul(product, b)
            )

        self._store(self._loop(first, stop, add_term, zero), target)

    def _spread(self, number: Any) -> Any:
        """The same in every lane."""
        code, zero = self._code, self._vector([0.0] * self._lanes)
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
