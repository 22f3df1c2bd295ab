"""In search mode, `center_find` ranks tools by a few words in English or Chinese."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise

from mcpcenter.policy.snapshot import Tool
from mcpcenter.policy.tools.definition import Definition
from mcpcenter.policy.tools.names_for_hosts import split_words

# Most tools are described in English, and many people ask in Chinese. Words in one group mean the same.
SYNONYMS = """
    get fetch retrieve 获取; read 读 读取; search find query lookup 搜索 查找 查询 查; list 列出 列表; view show 查看
    create add new 创建 新建 新增 添加; update edit modify change 更新 修改 编辑; delete remove 删除 移除
    write save 写入 保存; move 移动; rename 重命名; copy 复制; send 发送; run execute 运行 执行; upload 上传
    download 下载; open 打开; close 关闭; verify check validate 核验 校验 验证 检查; merge 合并; commit 提交
    deploy release publish 部署 发布; cancel 取消; stop 停止; click 点击; navigate 导航 访问; screenshot 截图
    browser 浏览器; page 页面 网页; file 文件; directory folder 目录 文件夹; code 代码; repository repo 仓库
    branch 分支; request 请求; issue 问题 工单; comment 评论; diff 差异; log 日志; status 状态; order 订单
    refund 退款; pay payment 支付 付款; invoice 发票; product 商品 产品; customer 客户; user 用户
    inventory stock 库存; database sql 数据库; table 表; data 数据; record 记录; report 报表 报告; message 消息
    email mail 邮件; document doc 文档; image picture 图片; design 设计; calendar 日历 日程; meeting 会议; task 任务
    project 项目; time 时间; weather 天气; test 测试
"""
STOP_WORDS = frozenset(
    {"a", "an", "the", "of", "to", "for", "in", "on", "and", "or", "with", "by", "is", "it", "i", "my"}
)
NAME_WEIGHT = 3
CHINESE = re.compile(r"[\u3400-\u9fff]+")


def _stem(word: str) -> str:
    return re.sub(r"(?<=...)(?:(?<!s)s|ies|ing|ed|es|e|y)$", "", word)


SYNONYM_GROUP_BY_STEM = {
    _stem(word): _stem(group.split()[0]) for group in re.split(r"[;\n]", SYNONYMS) for word in group.split()
}
KNOWN_CHINESE = re.compile(
    "|".join(sorted((word for word in SYNONYM_GROUP_BY_STEM if not word.isascii()), key=len, reverse=True))
)


def _extract_terms(text: str) -> list[str]:
    """Return the text's word stems and synonym groups. Chinese has no spaces, so each pair of characters is a word."""
    stems = [_stem(word) for word in split_words(text) if word not in STOP_WORDS]
    pairs = [first + second for run in CHINESE.findall(text) for first, second in pairwise(run)]
    words = [*stems, *KNOWN_CHINESE.findall(text)]
    groups = [f"={SYNONYM_GROUP_BY_STEM[word]}" for word in words if word in SYNONYM_GROUP_BY_STEM]
    return stems + pairs + groups


@lru_cache(maxsize=20_000)
def _count_terms(name: str, definition: Definition) -> tuple[Counter[str], int]:
    """Return how often each term occurs in a tool's name and definition, and how many terms there are."""
    text = " ".join(
        [str(definition.body.get("title", "")), definition.description[:2000], *definition.schema.properties]
    )
    terms = _extract_terms(name) * NAME_WEIGHT + _extract_terms(text)
    return Counter(terms), len(terms) or 1


def rank_tools(query: str, tools: Sequence[Tool]) -> list[Tool]:
    """Return the tools that share a term with the query, best first by BM25. An exact name comes before all."""
    documents = [_count_terms(f"{tool.server.slug} {tool.name}", tool.definition) for tool in tools]
    average_length = sum(length for _, length in documents) / (len(documents) or 1)
    scores = {index: math.inf for index, tool in enumerate(tools) if query in (tool.name, tool.exposed_name)}
    for term in set(_extract_terms(query[:500])):
        matching = [index for index, (counts, _) in enumerate(documents) if term in counts]
        rarity = math.log(1 + (len(documents) - len(matching) + 0.5) / (len(matching) + 0.5))
        for index in matching:
            counts, length = documents[index]
            count = counts[term]
            scores[index] = scores.get(index, 0) + rarity * count / (count + 0.3 + 0.9 * length / average_length)
    # Rounding keeps ties in the tools' order, although the terms are added up in no fixed order.
    ranked = sorted(scores, key=lambda index: (-round(min(scores[index], 1e9), 9), index))
    return [tools[index] for index in ranked]
