"""Tables for docs/, and the machine that they come from."""

import os
import platform
import re
from pathlib import Path
from typing import Any

import pandas as pd


def hardware() -> str:
    import cpuinfo
    import numba
    import numpy

    from fastrec_kernels.runtime.simd import WIDE_REGISTERS
    from fastrec_kernels.runtime.threads import available

    cpu = cpuinfo.get_cpu_info()
    return (
        f"{cpu.get('brand_raw', platform.machine())} (family {cpu.get('family', '?')}), "
        f"{available()} of {os.cpu_count()} cores, {'with' if WIDE_REGISTERS else 'without'} AVX-512; "
        f"Python {platform.python_version()}, Numba {numba.__version__}, NumPy {numpy.__version__}"
    )


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return "" if pd.isna(value) else f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
    return "" if value is None else re.sub(r"([|\\*\[<])", r"\\\1", str(value))


def markdown(table: pd.DataFrame) -> str:
    rows = [table.columns, ["---"] * table.shape[1], *table.astype(object).itertuples(index=False)]
    return "\n".join(f"| {' | '.join(map(_cell, row))} |" for row in rows)


def write_section(page: Path, name: str, text: str) -> None:
    """Replace what stands between a page's two markers of this name, or append them."""
    start, end = f"<!-- {name} -->", f"<!-- /{name} -->"
    before, _, rest = (page.read_text(encoding="utf-8") if page.exists() else "").partition(start)
    after = rest.partition(end)[2] or "\n"
    page.parent.mkdir(parents=True, exist_ok=True)
    page.write_text(f"{before}{start}\n{text}\n{end}{after}", encoding="utf-8")
