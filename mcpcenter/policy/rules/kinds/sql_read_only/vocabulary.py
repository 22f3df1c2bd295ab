"""These are the dialects, functions and keywords that the check of read-only SQL knows."""

DIALECTS = ("postgres", "mysql", "sqlite", "oracle", "tsql")


def _build_word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


# These compute a value from their arguments or the clock, and touch nothing.
HARMLESS_FUNCTIONS = _build_word_set("""
    any_value approx_count_distinct array_agg avg bit_and bit_or bool_and bool_or corr count count_big covar_pop
    covar_samp every group_concat grouping grouping_id json_agg json_arrayagg json_group_array json_group_object
    json_object_agg json_objectagg jsonb_agg jsonb_object_agg listagg max median min mode percentile_cont
    percentile_disc regr_intercept regr_r2 regr_slope std stddev stddev_pop stddev_samp stdev stdevp string_agg sum
    total var var_pop var_samp variance varp cume_dist dense_rank first_value lag last_value lead nth_value ntile
    percent_rank rank ratio_to_report row_number abs acos asin atan atan2 cbrt ceil ceiling cos cot degrees div exp
    floor greatest least ln log log10 log2 mod pi pow power radians rand random round sign sin sqrt square tan trunc
    truncate width_bucket ascii btrim char char_length character_length charindex chr concat concat_ws elt encode
    field find_in_set format hex initcap instr lcase left len length locate lower lpad ltrim md5 mid octet_length
    overlay patindex position printf quote regexp_count regexp_instr regexp_like regexp_match regexp_matches
    regexp_replace regexp_split_to_array regexp_split_to_table regexp_substr replace reverse right rpad rtrim sha1
    sha2 split_part starts_with str string_split strpos stuff substr substring substring_index translate trim ucase
    unicode upper add_months adddate age convert_tz curdate current_date current_time current_timestamp curtime date
    date_add date_bin date_format date_part date_sub date_trunc dateadd datediff datefromparts datename datepart
    datetime datetrunc day dayname dayofmonth dayofweek dayofyear eomonth extract from_unixtime getdate getutcdate
    hour julianday last_day make_date make_interval make_timestamp minute month monthname months_between next_day now
    numtodsinterval quarter second str_to_date strftime subdate sysdate sysdatetime time time_to_sec timediff
    timestamp timestampadd timestampdiff timezone to_char to_date to_days to_number to_timestamp unix_timestamp
    unixepoch utc_timestamp week weekday year yearweek cast choose coalesce convert decode if ifnull iif isnull nullif
    nvl nvl2 try_cast try_convert typeof array_contains array_length array_position array_to_string cardinality
    generate_series string_to_array unnest json json_array json_array_elements json_array_elements_text
    json_array_length json_build_array json_build_object json_contains json_each json_extract json_extract_path_text
    json_keys json_length json_object json_query json_type json_unquote json_valid json_value jsonb_array_elements
    jsonb_array_elements_text jsonb_array_length jsonb_build_array jsonb_build_object jsonb_each jsonb_each_text
    jsonb_extract_path_text jsonb_object_keys jsonb_typeof row_to_json to_json to_jsonb plainto_tsquery to_tsquery
    to_tsvector ts_rank
""")

# Keywords and types, which a bracket may follow without being a call.
SYNTAX_WORDS = _build_word_set("""
    against all and any apply array as between by case cube distinct else except exists filter first from group having
    ilike in index intersect interval is join keep key lateral like limit match materialized minus next not offset on
    or over partition pivot rollup row select sets some then top union unpivot using values when where with zone
    binary bit character datetime2 decimal float nchar number numeric nvarchar timestamptz varbinary varchar varchar2
    varying
""")

# SQL Server needs no semicolon, so `SELECT 1 DELETE FROM t` is two statements. These words can begin one.
TSQL_STATEMENTS = _build_word_set("""
    alter backup begin break bulk checkpoint close commit continue create dbcc deallocate declare delete deny disable
    drop dump enable exec execute goto grant insert kill load merge open print raiserror readtext receive reconfigure
    restore return revert revoke rollback save send set setuser shutdown throw truncate update updatetext use waitfor
    while writetext
""")
TSQL_LOCKS = _build_word_set("holdlock paglock repeatableread rowlock serializable tablock tablockx updlock xlock")
