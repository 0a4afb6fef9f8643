"""Usage: sql.py duckdb|spark PAGE

Runs the page's SQL examples for one engine in the present folder, and prints the rows of each query as a line of JSON.
An example is for both engines unless its first line is a comment that names one.
"""

import json
import platform
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any
from zipfile import ZipFile

Engine = Callable[[str], list[dict[str, Any]]]


def duckdb_engine() -> Engine:
    import duckdb

    def run(sql: str) -> list[dict[str, Any]]:
        result = duckdb.sql(sql)
        return [] if result is None else [dict(zip(result.columns, row)) for row in result.fetchall()]

    return run


def spark_engine() -> Engine:
    import pyspark
    from pyspark.sql import SparkSession

    # Spark's Snappy library picks its musl build wherever musl is installed, as it is for other tests.
    with ZipFile(next(Path(pyspark.__file__).parent.glob("jars/snappy-java-*.jar"))) as jar:
        library = jar.extract(f"org/xerial/snappy/native/Linux/{platform.machine()}/libsnappyjava.so")
    settings = {"spark.ui.enabled": "false", "spark.sql.shuffle.partitions": "1", "spark.driver.host": "127.0.0.1"}
    settings["spark.driver.extraJavaOptions"] = f"-Dorg.xerial.snappy.lib.path={Path(library).parent}"
    session = SparkSession.builder.master("local[1]").config(map=settings).getOrCreate()
    return lambda sql: [row.asDict() for row in session.sql(sql).collect()]


def main(engine: str, page: str) -> None:
    run, other = (duckdb_engine(), "-- Spark") if engine == "duckdb" else (spark_engine(), "-- DuckDB")
    for example in re.findall(r"```sql\n(.*?)```", Path(page).read_text(), re.DOTALL):
        for statement in [] if example.startswith(other) else example.split(";")[:-1]:
            rows = run(statement)
            if "CREATE" not in statement:
                print(json.dumps(rows, default=float))


main(*sys.argv[1:])
