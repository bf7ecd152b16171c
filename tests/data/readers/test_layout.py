import pytest
from bar_files import HEADER, ISO_TIME, OHLCV, assert_bars_equal, create_bars, format_table, write_file, write_table

from tidecast import read_bars

# Pairs of a header, which may be empty, and a row template.
LAYOUTS = [
    ("VOLUME,CLOSE,LOW,HIGH,OPEN,DATETIME", "{v},{c},{l},{h},{o}," + ISO_TIME),
    (" Date , Open , High , Low , Close , Volume ", ISO_TIME + " , {o} , {h} , {l} , {c} , {v} "),
    (HEADER.replace(",", "|"), (ISO_TIME + OHLCV).replace(",", "|")),
    ("date time open high low close volume", ISO_TIME + OHLCV.replace(",", " ")),
    ("sep=;\n" + HEADER.replace(",", ";"), (ISO_TIME + OHLCV).replace(",", ";")),
    ("\ufeffBitcoin prices\nExported 2024-01-05, 90 rows\n\n" + HEADER, ISO_TIME + OHLCV),
    ("# a comment\n#" + HEADER, ISO_TIME + OHLCV),
    (HEADER + ",", ISO_TIME + OHLCV + ","),
    ("," + HEADER, "{n}," + ISO_TIME + OHLCV),
    (",open,high,low,close,volume", ISO_TIME + OHLCV),
    ("t,o,h,l,c,v,vw,n", "{s}000" + OHLCV + ",{c},7"),
    ("Date,Open,High,Low,Close*,Adj Close**,Volume", ISO_TIME + ",{o},{h},{l},{c},1.5,{v}"),
    ("Open Time,Open Price,High Price,Low Price,Close Price,Volume (BTC)", ISO_TIME + OHLCV),
    ("time_period_start,price_open,price_high,price_low,price_close,volume_traded", ISO_TIME + OHLCV),
    ("Date,BTC-USD.Open,BTC-USD.High,BTC-USD.Low,BTC-USD.Close,BTC-USD.Volume", ISO_TIME + OHLCV),
    ("Date,Open_BTC-USD,High_BTC-USD,Low_BTC-USD,Close_BTC-USD,Volume_BTC-USD", ISO_TIME + OHLCV),
    ("timestamp,1. open,2. high,3. low,4. close,5. volume", ISO_TIME + OHLCV),
    ("Date,24h Open (USD),24h High (USD),24h Low (USD),Closing Price (USD),Volume 24h", ISO_TIME + OHLCV),
    ("Date,Open,High,Low,Close Close price adjusted for splits.,Volume", ISO_TIME + OHLCV),
    ("Start,End,Open,High,Low,Close,Volume", ISO_TIME + ",2030-01-01" + OHLCV),
    ("Gmt time,Open,High,Low,Close,Volume", "{t:%d.%m.%Y %H:%M:%S}.000" + OHLCV),
    ("unix,date,symbol,open,high,low,close,Volume BTC,Volume USDT", "{s}000," + ISO_TIME + ",BTC/USDT" + OHLCV + ",9"),
    ("unix,date,open,high,low,close,volume", "1.69836E+12," + ISO_TIME + OHLCV),
    ("Date,Time,Open,High,Low,Close,Volume", "{t:%m/%d/%Y,%H:%M}" + OHLCV),
    ("<TICKER>,<PER>,<DATE>,<TIME>,<OPEN>,<HIGH>,<LOW>,<CLOSE>,<VOL>", "BTC,60,{t:%Y%m%d,%H%M%S}" + OHLCV),
    ("year,month,day,hour,open,high,low,close,volume", "{t:%Y,%m,%d,%H}" + OHLCV),
    ("Price,Open,High,Low,Close,Volume,notes\nTicker,X,X,X,X,X,\nDatetime,,,,,,", ISO_TIME + "+00:00" + OHLCV + ",a"),
    ("Ticker,X,X,X,X,X\nPrice,Open,High,Low,Close,Volume\nDate,,,,,", ISO_TIME + OHLCV),
    ("Date,Open,High,Low,Close,Volume\n,BTC-USD,BTC-USD,BTC-USD,BTC-USD,BTC-USD", ISO_TIME + OHLCV),
    ("Datum,Eröffnungskurs,Tageshoch,Tagestief,Schlusskurs,Volumen", ISO_TIME + OHLCV),
    ("Data,Otwarcie,Najwyzszy,Najnizszy,Zamkniecie,Wolumen", ISO_TIME + OHLCV),
    ("Tarih,Aç\u0131l\u0131ş,Yüksek,Düşük,Şimdi,Hac.", ISO_TIME + OHLCV),
    ("时间,开盘价,最高价,最低价,收盘价,成交量", ISO_TIME + OHLCV),
    (HEADER, ISO_TIME + ',"${o:,}","${h:,}","${l:,}","${c:,}","{v:,.0f}"'),
    (HEADER, ISO_TIME + ",{o} USD,{h} USD,{l} USD,{c} USD,{v:e}"),
    ("", "{s}" + OHLCV),
    ("", "{t:%Y.%m.%d,%H:%M}" + OHLCV),
    ("", "{t:%Y%m%d %H%M%S}" + OHLCV.replace(",", ";")),
    ("", ISO_TIME + ",{o},{h},{l},{c},{c},{v}"),
    ("", "{s},{l},{h},{o},{c},{v}"),
    ("", "{s},{o},{c},{h},{l},{v}"),
    ("", '{s},"{o:,}","{h:,}","{l:,}","{c:,}","{v:,}",12'),
    ("", "{s}000" + OHLCV + ",{s}999,5.5,12,3.5,4.5,0"),
    ("0,1,2,3,4,5", "{s}000" + OHLCV),
    (",0,1,2,3,4,5", "{n},{s}000" + OHLCV),
]


@pytest.mark.parametrize(("header", "row_template"), LAYOUTS)
def test_each_layout_gives_the_same_bars(tmp_path, header, row_template):
    bars = create_bars()
    assert_bars_equal(read_bars(write_table(tmp_path, bars, header, row_template)), bars)


@pytest.mark.parametrize("line_ending", ["\n", "\r\n", "\r", "\n\n", "\r\r\n"])
def test_each_line_ending_gives_the_same_bars(tmp_path, line_ending):
    bars = create_bars()
    text = format_table(bars, HEADER, ISO_TIME + OHLCV, line_ending)
    assert_bars_equal(read_bars(write_file(tmp_path, text)), bars)


@pytest.mark.parametrize("footer", ["Total,1,2,3,4,5", "Source: an exchange", "Downloaded as of 01-05-2024 10:00am"])
def test_footer_is_skipped(tmp_path, footer):
    bars = create_bars()
    text = format_table(bars, HEADER, ISO_TIME + OHLCV) + footer
    assert_bars_equal(read_bars(write_file(tmp_path, text)), bars)
