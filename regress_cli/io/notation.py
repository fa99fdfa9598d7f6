"""The notation around a number in one cell: currency, percent, accounting sign and suffix."""

import polars as pl

from regress_cli.headers import ZERO_WIDTH_CHARACTERS

PADDING = " \t\r\n\xa0\u202f\u3000" + ZERO_WIDTH_CHARACTERS
DASHES = ("-", "–", "—", "−")

# ISO 4217, with the main currencies that the euro replaced.
_CURRENCY_CODES = (
    "AED AFN ALL AMD ANG AOA ARS ATS AUD AWG AZN BAM BBD BDT BEF BGN BHD BIF BMD BND BOB BOV BRL "
    "BSD BTN BWP BYN BZD CAD CDF CHE CHF CHW CLF CLP CNY COP COU CRC CUC CUP CVE CZK DEM DJF DKK "
    "DOP DZD EGP ERN ESP ETB EUR FIM FJD FKP FRF GBP GEL GHS GIP GMD GNF GRD GTQ GYD HKD HNL HRK "
    "HTG HUF IDR IEP ILS INR IQD IRR ISK ITL JMD JOD JPY KES KGS KHR KMF KPW KRW KWD KYD KZT LAK "
    "LBP LKR LRD LSL LYD MAD MDL MGA MKD MMK MNT MOP MRU MUR MVR MWK MXN MXV MYR MZN NAD NGN NIO "
    "NLG NOK NPR NZD OMR PAB PEN PGK PHP PKR PLN PTE PYG QAR RON RSD RUB RWF SAR SBD SCR SDG SEK "
    "SGD SHP SLE SLL SOS SRD SSP STN SVC SYP SZL THB TJS TMT TND TOP TRY TTD TWD TZS UAH UGX USD "
    "USN UYI UYU UYW UZS VED VES VND VUV WST XAF XAG XAU XBA XBB XBC XBD XCD XCG XDR XOF XPD XPF "
    "XPT XSU XUA YER ZAR ZMW ZWG ZWL "
)
_CODE = "|".join(_CURRENCY_CODES.split())
CURRENCY_PATTERN = rf"(?:[A-Z]{{0,3}}\$|(?:CN|JP)¥|\p{{Sc}}|zł|Kč|kr|円|元|{_CODE})"
_CURRENCY_ALIASES = {"US$": "USD", "€": "EUR", "R$": "BRL"}
_EXPONENTS = {"%": "e-2", "k": "e3", "K": "e3", "M": "e6", "B": "e9"}
# NFKC normalization would also turn the footnote mark of 5² into a digit.
_TO_ASCII = dict(zip("０１２３４５６７８９．，＋－％（）＄￥", "0123456789.,+-%()$¥", strict=True))
_TO_ASCII |= dict.fromkeys(DASHES[1:], "-") | dict.fromkeys("\xa0\u202f\u2009\u3000", " ")
_DIGITS = r"[.,]?[0-9](?:[0-9.,'’ ]*[0-9])?(?:[eE][-+]?[0-9]+)?"
# A template is a cell with 0 in the place of its digits, such as ($0) or 0%.
_TEMPLATE = (
    rf"^(?<outer_sign>[-+(])? *(?<prefix>{CURRENCY_PATTERN})? *(?<inner_sign>[-+(])? *"
    rf"(?<body>[0-])(?<suffix>[kKMB])? *(?<inner_end>[-)])? *"
    rf"(?<postfix>%|{CURRENCY_PATTERN})? *(?<outer_end>[-)])?$"
)


def split_notation(trimmed: pl.Series) -> pl.DataFrame:
    """Split each cell of `trimmed` into its digits and its notation. One row per cell:

    - `digits`: signed, with the cell's separators; null if the cell is not a number
    - `exponent`: the scale, as text to append to the digits, such as `e-2`
    - `unit`: `%`, a currency or null
    - `is_tentative`: whether it may be a code, like 3M or TOP10, rather than a number
    - `is_accounting`, `is_dash`, `has_suffix` and `is_full_width`
    """
    cell = pl.col("cell")
    is_ascii = (trimmed.str.len_bytes() == trimmed.str.len_chars()).all()
    cells = (trimmed if is_ascii else trimmed.str.replace_many(_TO_ASCII)).to_frame("cell")
    cells = cells.select(
        template=cell.str.replace(_DIGITS, "0"),
        digits=cell.str.extract(_DIGITS, 0),
        is_full_width=pl.lit(False if is_ascii else trimmed.str.contains("[０-９]")),
    )
    # A column has few distinct templates, so the costly pattern runs on those alone.
    templates = _parse_templates(cells["template"].unique())
    digits = pl.when("is_dash").then(pl.lit("0")).otherwise("digits")
    return (
        cells.join(templates, on="template", how="left", maintain_order="left")
        .with_columns(digits=pl.col("sign") + digits)
        .drop("template", "sign")
    )


def _parse_templates(templates: pl.Series) -> pl.DataFrame:
    """Return one row for each valid template."""
    template, prefix, postfix = pl.col("template"), pl.col("prefix"), pl.col("postfix")
    signs = pl.concat_str("outer_sign", "inner_sign", "inner_end", "outer_end", ignore_nulls=True)
    unit = pl.coalesce(prefix, postfix)
    is_currency = (unit != "%").fill_null(False)
    has_suffix, is_dash = pl.col("suffix").is_not_null(), pl.col("body") == "-"
    return (
        templates.filter(templates.str.contains(_TEMPLATE))
        .to_frame("template")
        .with_columns(groups=template.str.extract_groups(_TEMPLATE))
        .unnest("groups")
        .filter(
            signs.is_in(["", "+", "-", "()"]),
            prefix.is_null() | postfix.is_null(),
            ~(has_suffix & unit.eq_missing("%")),
            ~is_dash | (is_currency & (signs == "") & ~has_suffix),
        )
        .select(
            template,
            sign=signs.replace_strict({"-": "-", "()": "-"}, default=""),
            exponent=pl.coalesce("suffix", unit).replace_strict(_EXPONENTS, default=""),
            unit=unit.replace(_CURRENCY_ALIASES),
            is_tentative=(has_suffix & ~is_currency) | template.str.contains("^[A-Z]{3}-?0$"),
            is_accounting=pl.coalesce("inner_end", "outer_end").is_not_null(),
            is_dash=is_dash,
            has_suffix=has_suffix,
        )
    )
