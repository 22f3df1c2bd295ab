"""This module suggests a grade for a tool from its name, description, schema and hints."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum, auto
from itertools import pairwise

from mcpcenter.policy.tools.definition import Definition
from mcpcenter.policy.tools.names_for_hosts import split_words
from mcpcenter.policy.types import GRADE_RANKS, Grade, ToolKind


class SuggestionReason(StrEnum):
    """This says what a suggested grade is based on."""

    RUNS_CODE = auto()
    NAME = auto()
    DESCRIPTION = auto()
    TAKES_SQL = auto()
    HINT_DESTRUCTIVE = auto()
    HINT_WRITES = auto()
    HINT_READS = auto()
    ONLY_READ = auto()
    UNCLEAR = auto()


@dataclass(frozen=True, slots=True)
class GradeSuggestion:
    """A suggestion is a grade with its reason, and the word that led to it if there was one."""

    grade: Grade
    reason: SuggestionReason
    word: str = ""


_VERBS = {
    Grade.LOW: """get list read search find fetch query describe show view lookup look count check verify validate
        inspect status diff log echo snapshot screenshot explain preview browse retrieve return calculate compare
        summarize stat ping whoami
        查询 获取 读取 搜索 列出 查看 查找 校验""",
    Grade.MEDIUM: """create add update set put patch append insert comment label tag assign save store upload copy
        click type navigate fill press select drag mark toggle enable checkout commit start
        创建 新增 添加 更新 设置 保存 上传""",
    Grade.HIGH: """delete remove erase clear write overwrite edit replace move rename reset revert send publish post
        pay refund charge transfer buy sell deploy release merge push approve grant revoke cancel stop restart kill
        disable install uninstall run execute apply rollback
        删除 移除 写入 修改 发送 发布 支付 退款 转账 部署 合并 执行 重启""",
    Grade.CRITICAL: "drop destroy purge wipe truncate terminate shutdown 销毁 清空",
}
VERB_GRADES = {verb: grade for grade, verbs in _VERBS.items() for verb in verbs.split()}
CHINESE_VERBS = re.compile("|".join(verb for verb in VERB_GRADES if not verb.isascii()))
# Most verbs are nouns too (`get_merge_request`), and count only where a verb stands. These always count.
NEVER_NOUNS = frozenset({"delete", "remove", "erase", "overwrite", "destroy", "purge", "wipe", "truncate", "kill"})
CONJUNCTIONS = frozenset({"and", "or", "then"})
SHELLS = frozenset({"shell", "bash", "sh", "zsh", "powershell", "cmd", "terminal", "ssh", "exec", "eval", "evaluate"})
CODE = frozenset({"command", "commands", "script", "code", "process", "python", "javascript", "js"})
COMMAND_ARGUMENTS = frozenset({"command", "commands", "cmd", "shell", "script", "argv", "command_line", "cmdline"})
DESCRIBES_CODE = re.compile(
    r"\b(?:run|execut|evaluat)\w*(?: [\w-]+){0,4}? (?:commands?|scripts?|javascript|python|arbitrary code)\b"
    r"|(?:执行|运行)[^。，]{0,12}(?:命令|脚本|代码)",
    re.IGNORECASE,
)


def suggest_grade(kind: ToolKind, name: str, definition: Definition) -> GradeSuggestion:
    """Return the highest grade that any evidence suggests. A server's hint never lowers it."""
    if kind is not ToolKind.TOOL:
        return GradeSuggestion(Grade.LOW, SuggestionReason.ONLY_READ)
    annotations = definition.body.get("annotations")
    hints = annotations if isinstance(annotations, dict) else {}
    evidence = list(_find_evidence(name, definition))
    if hints.get("destructiveHint") is True and hints.get("readOnlyHint") is not True:
        evidence.append(GradeSuggestion(Grade.HIGH, SuggestionReason.HINT_DESTRUCTIVE))
    if hints.get("readOnlyHint") is False:
        evidence.append(GradeSuggestion(Grade.MEDIUM, SuggestionReason.HINT_WRITES))
    if evidence:
        return max(evidence, key=lambda suggestion: GRADE_RANKS[suggestion.grade])
    if hints.get("readOnlyHint") is True:
        return GradeSuggestion(Grade.LOW, SuggestionReason.HINT_READS)
    return GradeSuggestion(Grade.MEDIUM, SuggestionReason.UNCLEAR)


def _find_evidence(name: str, definition: Definition) -> Iterator[GradeSuggestion]:
    """Yield a suggestion for each telling word in the tool's name, arguments and description."""
    name_words = split_words(name)
    description = definition.description[:2000]
    verbs = _find_action_verbs(name_words) + CHINESE_VERBS.findall(name)
    only_reads = bool(verbs) and all(VERB_GRADES[verb] is Grade.LOW for verb in verbs)
    arguments = {"_".join(split_words(argument)) for argument in definition.schema.properties}

    if not only_reads:
        code_words = SHELLS.intersection(name_words)
        if not {"run", "execute", "start"}.isdisjoint(name_words):
            code_words |= CODE.intersection(name_words)
        for word in sorted(code_words):
            yield GradeSuggestion(Grade.CRITICAL, SuggestionReason.RUNS_CODE, word)
    for word in sorted(arguments & COMMAND_ARGUMENTS):
        yield GradeSuggestion(Grade.CRITICAL, SuggestionReason.RUNS_CODE, word)
    phrase = DESCRIBES_CODE.match(description) if only_reads else DESCRIBES_CODE.search(description)
    if phrase:
        yield GradeSuggestion(Grade.CRITICAL, SuggestionReason.RUNS_CODE, phrase[0])
    if "sql" in arguments or ("sql" in name_words and "query" in arguments):
        yield GradeSuggestion(Grade.HIGH, SuggestionReason.TAKES_SQL)
    for verb in verbs:
        yield GradeSuggestion(VERB_GRADES[verb], SuggestionReason.NAME, verb)
    # "Run a search" and "Send a request" open the descriptions of many tools that only read.
    opening_verb = _find_opening_verb(description)
    if opening_verb and (not verbs or opening_verb in NEVER_NOUNS):
        yield GradeSuggestion(VERB_GRADES[opening_verb], SuggestionReason.DESCRIPTION, opening_verb)


def _find_action_verbs(name_words: list[str]) -> list[str]:
    """Return the words of a tool's name that are used as verbs."""
    verbs: list[str] = []
    for before, word in pairwise(["", *name_words]):
        if word in VERB_GRADES and (not verbs or word in NEVER_NOUNS or before in CONJUNCTIONS):
            verbs.append(word)
    # In `log_clear` and `status_update` the noun comes first.
    if len(name_words) > 1 and verbs and verbs[0] in ("log", "status", "snapshot", "view", "query", "check"):
        verbs += [word for word in name_words if word in VERB_GRADES]
    return verbs


def _find_opening_verb(description: str) -> str | None:
    """Return the known verb with which the description begins, after any adverbs."""
    if chinese := CHINESE_VERBS.match(description):
        return chinese[0]
    word = next((word for word in split_words(description[:40]) if not word.endswith("ly")), "")
    return next((form for form in (word, word.removesuffix("s")) if form in VERB_GRADES), None)
