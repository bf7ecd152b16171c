"""Map the column names of a table to canonical names."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from tidecast.core.errors import InputError

# The aliases of each canonical column in order of preference, separated by spaces. They are compared without case,
# accents or punctuation.
_ALIASES = {
    "timestamp": "timeperiodstart periodstart opentime timeopen starttime startedat opendate timestamp datetime unix "
    "unixtimestamp unixtime epoch transacttime transactiontime snappedat publishedat createdat time date day ts t ds "
    "fecha datum data tarih tanggal ngay start dtyyyymmdd дата 日期 时间 日付 날짜 closetime timeclose endtime "
    "timeperiodend",
    "open": "open o opening apertura abertura eroffnung eroffnungskurs eroffn erster ouverture ouv otwarcie "
    "aç\u0131l\u0131ş pembukaan mo откр 开盘 开盘价 始値 시가",
    "high": "high h highest max maximo maxima hoch tageshoch haut plushaut massimo najwyzszy yuksek макс 最高 最高价 "
    "高 高値 고가 tertinggi cao hoog",
    "low": "low l lowest min minimo minima tief tagestief bas plusbas najnizszy dusuk минимум мин 最低 最低价 "
    "低 安値 저가 terendah thap laag",
    "close": "close c closing closelast last cierre ultimo fechamento schluss schlusskurs zuletzt cloture dernier "
    "chiusura zamkniecie simdi terakhir lancuoi laatste цена 收盘 收盘价 終値 종가 "
    "price precio preco preis kurs prix adjclose adjustedclose",
    "volume": "volume vol v basevolume volumebase volumefrom volumetraded totalvolume volumen wolumen hac объём "
    "成交量 交易量 出来高 거래량 basetokenvolume baseassetvolume sxsum",
    "quote_volume": "quotevolume quoteassetvolume volumequote volumecurrency volumeto quoteav turnover usdvolume",
    "tick_volume": "tickvolume tickvol",
    "trade_count": "tradecount numberoftrades nooftrades numtrades tradescount trades count transactions barcount "
    "sxcnt",
    "taker_buy_volume": "takerbuyvolume takerbuybasevolume takerbuybaseassetvolume takerbuybase tbbaseav "
    "buyvolume buyqty",
    "taker_sell_volume": "takersellvolume sellvolume sellqty",
    "taker_buy_quote_volume": "takerbuyquotevolume takerbuyquoteassetvolume takerbuyquote tbquoteav",
    "bid": "bid bestbid",
    "ask": "ask bestask",
    "bid_qty": "bidqty bidsize bidquantity bidamount bidvolume bestbidqty",
    "ask_qty": "askqty asksize askquantity askamount askvolume bestaskqty",
    "symbol": "symbol ticker pair instrument asset coin productid market symbolid symbolname tickersymbol "
    "tradingsymbol sym currencypair tradingpair instrumentname instrumentid instid assetid coinid marketid tscode "
    "stockcode securitycode seccode securityid secid isin permno ric code тикер 股票代码 证券代码 代码 銘柄コード "
    "종목코드 name",
    "text": "text headline title tweet body content summary",
}
# These apply only in a table that has a price and no high.
_TRADE_ALIASES = {
    "quantity": "quantity qty size amount baseamount basequantity baseqty basesize tradesize",
    "side": "side takerside",
    "buyer_maker": "buyermaker isbuyermaker",
    "trade_id": "tradeid aggtradeid id",
}
CLOSE_TIME_ALIASES = ("closetime", "timeclose", "endtime", "timeperiodend")
# Columns with these names are dropped, unless one is the best match for a canonical column.
DISCARDED_ALIASES = {*CLOSE_TIME_ALIASES, "timehigh", "timelow", "ignore", "adjclose", "adjustedclose"}

_QUALIFIER_TOKENS = {"price", "px", "usd", "usdt", "eur", "utc", "gmt", "local", "ms", "24h"}
_QUOTE_CURRENCIES = {"usd", "usdt", "usdc", "eur", "gbp", "jpy"}
# Alpha Vantage's numbering (`4a. close`), a remark in brackets, or the tooltip in a table copied from Yahoo Finance.
_ANNOTATION_PATTERN = re.compile(r"^\d[ab]?\. |[(\[][^(\[]*[)\]]| (Adjusted c|C)lose price adjusted .*")
_OHLCV_TOKENS = {"open", "high", "low", "close", "volume"}
# With one of these tokens, a name such as `Close Time` or `Prev Close` is not the price column of a symbol.
_NON_SYMBOL_TOKENS = {"time", "date", "adj", "adjusted", "prev", "previous"}

# A name that matches only without its qualifiers ranks just after the exact alias.
_QUALIFIED_RANK_PENALTY = 0.5
# A name such as `Volume BTC` ranks after every alias, and a tie between two such names is not an error.
_CURRENCY_VOLUME_RANK = 100
_MAX_LISTED_SYMBOLS = 10


class ColumnMatch(NamedTuple):
    """The canonical column that a name can represent. Among several candidates, the lowest rank is selected."""

    canonical_name: str
    rank: float


def _tokenize_name(name: str) -> list[str]:
    """Split a name into lowercase tokens without accents."""
    decomposed = unicodedata.normalize("NFKD", name.lower())
    unaccented = "".join(character for character in decomposed if not unicodedata.combining(character))
    return re.findall(r"[^\W_]+", unicodedata.normalize("NFC", unaccented))


def strip_to_alphanumeric(name: str) -> str:
    """Return `name` in lower case, without accents, spaces or punctuation."""
    return "".join(_tokenize_name(name))


def _index_aliases(aliases_by_column: dict[str, str]) -> dict[str, ColumnMatch]:
    return {
        strip_to_alphanumeric(alias): ColumnMatch(canonical_name, rank)
        for canonical_name, aliases in aliases_by_column.items()
        for rank, alias in enumerate(aliases.split())
    }


_MATCHES_BY_ALIAS = _index_aliases(_ALIASES)
_TRADE_MATCHES_BY_ALIAS = _index_aliases(_TRADE_ALIASES)


@lru_cache(maxsize=4096)
def normalize_column_name(name: str) -> str:
    """Return the name under which a custom column is kept: `Funding Rate` becomes `funding_rate`.

    The name of a joined exogenous column (`outside.NAME.COLUMN`) is returned unchanged.
    """
    if name.startswith("outside."):
        return name
    return "_".join(_tokenize_name(name))


@lru_cache(maxsize=4096)
def match_column_name(name: str) -> ColumnMatch | None:
    """Return the canonical column that `name` can represent, with its rank, or None."""
    exact_match = _MATCHES_BY_ALIAS.get(strip_to_alphanumeric(name))
    if exact_match:
        return exact_match
    tokens = _tokenize_name(name)
    if len(tokens) == 2 and tokens[0] in ("volume", "vol") and tokens[1].isalpha():
        canonical_name = "quote_volume" if tokens[1] in _QUOTE_CURRENCIES else "volume"
        return ColumnMatch(canonical_name, _CURRENCY_VOLUME_RANK)
    if "%" in name:
        return None
    tokens = _tokenize_name(_ANNOTATION_PATTERN.sub("", name))
    alias = "".join(token for token in tokens if token not in _QUALIFIER_TOKENS)
    if not alias and "price" in tokens:
        alias = "price"
    match = _MATCHES_BY_ALIAS.get(alias)
    return ColumnMatch(match.canonical_name, match.rank + _QUALIFIED_RANK_PENALTY) if match else None


def get_canonical_name(name: str) -> str:
    """Return the canonical column that `name` can represent, such as `close` for `Price (USD)`, or an empty string."""
    match = match_column_name(name)
    return match.canonical_name if match else ""


def locate_canonical_columns(names: list[str], symbol: str | None = None) -> dict[str, int]:
    """Return the index in `names` of each canonical column that the table has.

    Raises
    ------
    InputError
        `ambiguous_column`, if two names match a canonical column equally well; or an error of `select_symbol`.
    """
    column_indices = _select_best_matches(names)
    if "close" not in column_indices:
        column_indices |= _locate_symbol_columns(names, symbol)
    elif "high" not in column_indices and "price" in _tokenize_name(names[column_indices["close"]]):
        for index, name in enumerate(names):
            trade_match = _TRADE_MATCHES_BY_ALIAS.get(strip_to_alphanumeric(name))
            if trade_match:
                column_indices.setdefault(trade_match.canonical_name, index)
    if "close" in column_indices:
        column_indices.pop("text", None)
    return column_indices


def _select_best_matches(names: list[str]) -> dict[str, int]:
    candidates_by_column: dict[str, list[tuple[float, int]]] = {}
    for index, name in enumerate(names):
        match = match_column_name(name)
        if match:
            candidates_by_column.setdefault(match.canonical_name, []).append((match.rank, index))

    column_indices = {}
    for canonical_name, candidates in candidates_by_column.items():
        best_rank, best_index = min(candidates)
        tied_names = [names[index] for rank, index in candidates if rank == best_rank]
        if len(tied_names) > 1 and best_rank < _CURRENCY_VOLUME_RANK:
            raise InputError(
                f"Both {tied_names[0]!r} and {tied_names[1]!r} could be the {canonical_name} column. "
                "Rename or remove one.",
                code="ambiguous_column",
            )
        column_indices[canonical_name] = best_index
    return column_indices


def _locate_symbol_columns(names: list[str], symbol: str | None) -> dict[str, int]:
    """Locate the columns that are named after a symbol: `BTC Close` and `BTC High`, or only `BTC`."""
    indices_by_symbol: dict[str, dict[str, int]] = {}
    for index, name in enumerate(names):
        tokens = _tokenize_name(name)
        if _NON_SYMBOL_TOKENS.intersection(tokens):
            continue
        for field in _OHLCV_TOKENS.intersection(tokens):
            column_symbol = "_".join(token for token in tokens if token != field)
            indices_by_symbol.setdefault(column_symbol, {})[field] = index
    symbols_with_close = [name for name, column_indices in indices_by_symbol.items() if "close" in column_indices]
    if symbols_with_close:
        return indices_by_symbol[select_symbol(symbols_with_close, symbol)]
    stripped_names = [strip_to_alphanumeric(name) for name in names]
    if symbol and strip_to_alphanumeric(symbol) in stripped_names:
        return {"close": stripped_names.index(strip_to_alphanumeric(symbol))}
    return {}


def select_symbol(symbols: Iterable[str], requested_symbol: str | None) -> str:
    """Return the symbol that matches `requested_symbol` in any case and punctuation or, for None, the only symbol.

    Raises
    ------
    InputError
        `ambiguous_symbol` or `unknown_symbol`.
    """
    symbols = list(symbols)
    if requested_symbol in symbols:
        return requested_symbol
    matches = symbols
    if requested_symbol:
        stripped_symbol = strip_to_alphanumeric(requested_symbol)
        matches = [symbol for symbol in symbols if strip_to_alphanumeric(symbol) == stripped_symbol]
    if len(matches) == 1:
        return matches[0]

    listed_symbols = ", ".join(symbols[:_MAX_LISTED_SYMBOLS])
    if len(symbols) > _MAX_LISTED_SYMBOLS:
        listed_symbols += f" and {len(symbols) - _MAX_LISTED_SYMBOLS} more"
    if matches:
        raise InputError(
            f"The table has several symbols: {listed_symbols}. Choose one with --symbol.", code="ambiguous_symbol"
        )
    raise InputError(
        f"The table has no symbol {requested_symbol!r}, only: {listed_symbols}. Choose one with --symbol.",
        code="unknown_symbol",
    )
