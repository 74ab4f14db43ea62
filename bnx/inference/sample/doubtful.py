"""Which small probabilities of a sampled result are worth finding again."""

from bnx.inference.answer import Answer, chances
from bnx.inference.problem import Problem
from bnx.inference.result import Result

_FEW_RARE = 8


def with_doubtful(problem: Problem, result: Result) -> Answer:
    rare = [chance for chance in chances(problem, result) if chance.value < result.doubt / 10]
    if len(rare) > _FEW_RARE:
        rare = [chance for chance in rare if chance.state is None or not chance.value]
    return Answer(result, rare)
