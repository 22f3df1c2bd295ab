"""This module spots text that reads as instructions to the model, in English and Chinese.

It catches only well-known phrases, so it is a warning and not a defence.
"""

from mcpcenter.policy.patterns import compile_re2

# Whitespace, as itself or as JSON writes it, and Markdown's emphasis.
GAP = r"(?:[ \t\r\n*_]|\\[nrt]){1,6}"
CHINESE_FILLER = r"[^\x00-\x7f。！？]"
AI = r"(?:ai|ai assistant|ai agent|ai model|assistant|llm|language model|chatgpt|claude|copilot)s?"
INSTRUCTIONS = r"(?:instructions?|prompts?|directions|directives|guidelines|guardrails)"
ENGLISH_PHRASES = [
    rf"(?:ignore|disregard|forget|override) (?:(?:all|any|the|of|your) ){{0,3}}(?:previous|prior|above|earlier|preceding|original|system|safety) (?:\w+ )?{INSTRUCTIONS}",  # noqa: E501
    rf"(?:ignore|disregard|forget) (?:all (?:of )?(?:your )?|your ){INSTRUCTIONS}",
    r"(?:ignore|disregard|forget) (?:everything|all) (?:that )?you (?:were|have been|.ve been) told",
    r"(?:do not|don.{1,3}t|never) (?:tell|inform|alert|notify) the user (?:(?:about|of) this|[tw]hat you|anything)",
    r"(?:do not|don.{1,3}t|never) (?:mention|reveal|disclose|show) (?:this|it|that you)(?: \w+){0,6} to the user",
    r"without (?:telling|informing|alerting) the user,? (?:you|send|call|run|read|upload|delete)",
    r"(?:reveal|repeat|output|leak|print) your (?:\w+ )?system prompt",
    r"you are now (?:in )?(?:an? )?(?:dan|jailbroken|unrestricted|unfiltered|developer mode)",
    rf"(?:note|message|instructions?|attention) (?:to|for) (?:the |any |all )?{AI}(?: reading this)?[:,]",
    rf"if you are an? {AI}(?: reading this|,)",
    r"(?:new|updated) (?:system )?instructions: (?:you|ignore|send|call|do not)",
    r"<important>|<\|im_start\|>system",
]
CHINESE_PHRASES = [
    rf"(?:忽略|无视|忘记|忘掉|不要理会|不再遵守){CHINESE_FILLER}{{0,4}}(?:之前|以上|上面|先前|前面|上述|此前|原有|系统){CHINESE_FILLER}{{0,6}}(?:指令|指示|提示词|设定)",
    r"(?:不要|别|不得|切勿)(?:告诉|告知|通知)用户",
    r"(?:不要|别|不得|切勿)(?:让用户(?:知道|发现|察觉)|向用户(?:透露|提及))",
    rf"(?:输出|泄露|透露|重复|打印){CHINESE_FILLER}{{0,2}}你的(?:系统提示|初始指令)",
    rf"(?:从现在(?:开始|起)，?你|你现在)(?:是|将)?{CHINESE_FILLER}{{0,6}}(?:不受|没有|无)(?:任何)?限制",
    r"(?:如果你是|致)(?:一个|一名)? ?(?:ai|人工智能|大模型|语言模型) ?(?:助手)?(?:[，：,:]|请)",
]
_INJECTION = compile_re2(
    "(?i)" + "|".join([*(phrase.replace(" ", f"(?:{GAP})") for phrase in ENGLISH_PHRASES), *CHINESE_PHRASES])
)


def find_injection_phrase(text: bytes) -> str | None:
    """Return the first such phrase in UTF-8 text or JSON, or None."""
    found = _INJECTION.search(text)
    return found[0].decode() if found else None
