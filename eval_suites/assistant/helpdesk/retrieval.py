"""Finds the help article that shares the most words with a question."""

import re
from pathlib import Path

ARTICLES = Path(__file__).with_name("articles.md")


def best_article(question: str) -> str:
    articles = [text.strip() for text in ARTICLES.read_text(encoding="utf-8").split("# ") if text.strip()]
    return max(articles, key=lambda article: len(stems(article) & stems(question)))


def stems(text: str) -> set[str]:
    """The first four letters of each word that has as many."""
    return {word[:4] for word in re.findall(r"[a-z]{4,}", text.lower())}
