-- Aggregates Tidecast's ticks into bars, by event time.
{% for setting in settings | sql_assignments %}
SET {{ setting }};
{% endfor %}

-- An invalid or future timestamp becomes 0. It would otherwise advance the watermark, and make all later ticks late.
CREATE TEMPORARY TABLE ticks (
    line STRING,
    event_time AS TO_TIMESTAMP_LTZ(IFNULL(TRY_CAST(
        CASE WHEN line > '1' AND line < CAST(UNIX_TIMESTAMP() + 10 AS STRING) THEN SUBSTRING(line, 1, 13) END
    AS BIGINT), 0), 3),
    WATERMARK FOR event_time AS event_time - INTERVAL '{{ '%.3f' % lateness_seconds }}' SECOND(3, 3)
) WITH (
    {{ ticks_table | sql_assignments | join(',\n    ') }}
);

-- The column heard is the number of completeness markers in the bar.
CREATE TEMPORARY TABLE bars (
    symbol STRING, `interval` STRING, `time` BIGINT, `open` DOUBLE, high DOUBLE, low DOUBLE, `close` DOUBLE,
    volume DOUBLE, trade_count DOUBLE, taker_buy_volume DOUBLE, spread DOUBLE, bid_qty DOUBLE, ask_qty DOUBLE,
    heard BIGINT
) WITH (
    {{ bars_table | sql_assignments | join(',\n    ') }}
);

CREATE TEMPORARY TABLE dead_letters (reason STRING, message STRING) WITH (
    {{ dead_letters_table | sql_assignments | join(',\n    ') }}
);

-- Flink evaluates a view's expressions again at each use, unless two queries read the view. Two queries read each of
-- the next two views.
CREATE TEMPORARY VIEW split_ticks AS
SELECT line, event_time, SPLIT(line, ',') AS fields,
    event_time >= TO_TIMESTAMP_LTZ(1000000000000, 3) AS has_valid_time
FROM ticks;

-- The values are a trade's price, quantity and trade count, or a quote's bid, ask, bid quantity and ask quantity.
CREATE TEMPORARY VIEW parsed_ticks AS
SELECT line, event_time, CHAR_LENGTH(fields[1]) AS time_digits, fields[3] AS symbol, fields[4] AS kind,
    CARDINALITY(fields) AS field_count,
    TRY_CAST(fields[5] AS DOUBLE) AS value1, TRY_CAST(fields[6] AS DOUBLE) AS value2,
    TRY_CAST(fields[7] AS DOUBLE) AS value3, TRY_CAST(fields[8] AS DOUBLE) AS value4
FROM split_ticks WHERE has_valid_time;

{% set rejection_reason %}
CASE
    WHEN (time_digits = 13 AND symbol <> '' AND CASE
        WHEN kind = 'buy' OR kind = 'sell' OR kind = 'trade'
            THEN field_count = 7 AND value1 > 0 AND value2 >= 0 AND value3 >= 1 AND value1 + value2 + value3 < 1e300
        WHEN kind = 'quote'
            THEN value1 > 0 AND value2 > 0 AND value1 + value2 < 1e300
                AND (field_count = 6 OR field_count = 8 AND value3 >= 0 AND value4 >= 0 AND value3 + value4 < 1e300)
        ELSE kind = 'heard'
    END) IS NOT TRUE THEN 'malformed'
    WHEN event_time <= CURRENT_WATERMARK(event_time) THEN 'late'
END
{%- endset %}
-- A tick behind the watermark is excluded from the bars of every interval, so that the intervals agree.
CREATE TEMPORARY VIEW valid_ticks AS
SELECT event_time, symbol, line, kind = 'heard' AS is_marker, kind = 'quote' AS is_quote,
    kind = 'trade' AS has_unknown_side, kind <> 'heard' AND kind <> 'quote' AS is_trade,
    IF(kind = 'buy', value2, 0e0) AS buy_quantity, value1 AS price, value2 AS quantity, value3 AS trade_count
FROM parsed_ticks WHERE {{ rejection_reason }} IS NULL;

-- Lines start with their timestamp, so MIN and MAX give the first and last tick in any arrival order.
CREATE TEMPORARY VIEW second_windows AS
SELECT symbol, window_start AS open_time, window_time AS event_time,
    MIN(line) FILTER (WHERE is_trade) AS first_trade, MAX(line) FILTER (WHERE is_trade) AS last_trade,
    MAX(line) FILTER (WHERE is_quote) AS last_quote,
    MAX(price) FILTER (WHERE is_trade) AS high, MIN(price) FILTER (WHERE is_trade) AS low,
    SUM(quantity) FILTER (WHERE is_trade) AS volume, SUM(trade_count) FILTER (WHERE is_trade) AS trade_count,
    SUM(buy_quantity) AS buy_volume, COUNT(*) FILTER (WHERE has_unknown_side) AS unknown_side_count,
    COUNT(*) FILTER (WHERE is_marker) AS marker_count
FROM TABLE(TUMBLE(TABLE valid_ticks, DESCRIPTOR(event_time), INTERVAL '1' SECOND))
GROUP BY symbol, window_start, window_end, window_time;

CREATE TEMPORARY VIEW all_windows AS
SELECT symbol, CAST('1s' AS STRING) AS `interval`, open_time, first_trade, last_trade, last_quote,
    high, low, volume, trade_count, buy_volume, unknown_side_count, marker_count
FROM second_windows
{% for name, seconds in {'5s': 5, '30s': 30, '1m': 60}.items() %}
UNION ALL
SELECT symbol, CAST('{{ name }}' AS STRING), window_start, MIN(first_trade), MAX(last_trade), MAX(last_quote),
    MAX(high), MIN(low), SUM(volume), SUM(trade_count), SUM(buy_volume), SUM(unknown_side_count), SUM(marker_count)
FROM TABLE(TUMBLE(TABLE second_windows, DESCRIPTOR(event_time), INTERVAL '{{ seconds }}' SECOND))
GROUP BY symbol, window_start, window_end
{% endfor %};

EXECUTE STATEMENT SET BEGIN
INSERT INTO bars
SELECT symbol, `interval`, CAST(TIMESTAMPDIFF(MINUTE, TIMESTAMP '1970-01-01 00:00:00', open_time) AS BIGINT) * 60000
        + SECOND(open_time) * 1000,
    CAST(SPLIT_INDEX(first_trade, ',', 4) AS DOUBLE), high, low, CAST(SPLIT_INDEX(last_trade, ',', 4) AS DOUBLE),
    volume, trade_count, CASE WHEN unknown_side_count = 0 THEN buy_volume END,
    CAST(SPLIT_INDEX(last_quote, ',', 5) AS DOUBLE) - CAST(SPLIT_INDEX(last_quote, ',', 4) AS DOUBLE),
    CAST(SPLIT_INDEX(last_quote, ',', 6) AS DOUBLE), CAST(SPLIT_INDEX(last_quote, ',', 7) AS DOUBLE), marker_count
FROM all_windows WHERE first_trade IS NOT NULL;
INSERT INTO dead_letters
SELECT * FROM (SELECT {{ rejection_reason }} AS reason, line FROM parsed_ticks) WHERE reason IS NOT NULL
UNION ALL SELECT 'malformed', line FROM split_ticks WHERE NOT has_valid_time;
END;
