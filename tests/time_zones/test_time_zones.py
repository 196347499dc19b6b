"""Calendar windows agree with Python's zoneinfo, in every zone of the system."""

import bisect
import functools
import itertools
import os
import shutil
import subprocess
import tempfile
import unittest
import zoneinfo
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

DIRECTORY = Path("/usr/share/zoneinfo")
DAY = 86400
UNITS = ("day", "week", "month", "year")

# A file lists its changes up to 2037 at most, and has a rule for the later years.
YEARS = (range(1972, 2031), range(2037, 2041), range(2099, 2101), range(2260, 2261))


def first_second_of(year):
    return int(datetime(year, 1, 1, tzinfo=UTC).timestamp())


def first_second_where(is_true, low, high):
    return low + bisect.bisect_left(range(low, high), True, key=is_true)


def period_of(unit, day):
    """Returns the first date of the period that has `day`, and that of the next period."""
    if unit == "day":
        return day, day + timedelta(1)
    if unit == "week":
        return day - timedelta(day.weekday()), day + timedelta(7 - day.weekday())
    if unit == "month":
        return day.replace(day=1), (day.replace(day=28) + timedelta(4)).replace(day=1)
    return date(day.year, 1, 1), date(day.year + 1, 1, 1)


class Zone:
    def __init__(self, path):
        with path.open("rb") as file:
            self.info = zoneinfo.ZoneInfo.from_file(file)
        self.start_of = functools.cache(self.find_start_of)

    def local(self, second):
        return datetime.fromtimestamp(second, self.info)

    def change_between(self, low, high):
        before = self.local(low).utcoffset()
        return first_second_where(lambda at: self.local(at).utcoffset() != before, low, high)

    def changes(self):
        for years in YEARS:
            seconds = range(first_second_of(years.start), first_second_of(years.stop), 14 * DAY)
            offsets = [(second, self.local(second).utcoffset()) for second in seconds]
            for (low, before), (high, after) in itertools.pairwise(offsets):
                if before != after:
                    yield self.change_between(low, high)

    def find_start_of(self, day):
        """A midnight that is skipped or repeated has two readings, and the date begins between."""
        low, high = sorted(
            int(datetime(day.year, day.month, day.day, tzinfo=self.info, fold=fold).timestamp())
            for fold in (0, 1)
        )
        if self.local(low).date() >= day:
            return low
        return first_second_where(lambda at: self.local(at).date() >= day, low, high)

    def window_at(self, unit, second):
        first, following = period_of(unit, self.local(second).date())
        # If clocks go back across midnight, the old date returns, but its window does not.
        if self.start_of(following) <= second:
            first, following = period_of(unit, following)
        return self.start_of(first), self.start_of(following)

    def windows(self):
        """For each unit, maps times on both sides of each change to their windows."""
        seconds = [at + side for at in self.changes() for side in (-1, 0)]
        seconds += [first_second_of(years.start) for years in YEARS]
        for unit in UNITS:
            windows = {}
            for second in seconds:
                start, end = self.window_at(unit, second)
                windows[second] = windows[start] = windows[end - 1] = f"{start}-{end}"
            yield unit, dict(sorted(windows.items()))


@functools.cache
def expected_windows():
    """Many names are links to one file, which is computed only once."""
    by_contents, expected = {}, {}
    for name in sorted(zoneinfo.available_timezones() - {"localtime"}):
        path = DIRECTORY / name
        contents = path.read_bytes()
        if contents not in by_contents:
            by_contents[contents] = list(Zone(path).windows())
        expected.update({(name, unit): windows for unit, windows in by_contents[contents]})
    return expected


def reported_windows(questions, directory=DIRECTORY):
    """The program also fails if the library changes TZ, or the C library's idea of the zone."""
    lines = [f"{name} {unit} {' '.join(map(str, at))}\n" for (name, unit), at in questions.items()]
    output = subprocess.check_output(
        [os.environ["WINDOWS"]],
        input="".join(lines),
        text=True,
        env=os.environ | {"TZ": "OWN-3:17", "TZDIR": str(directory)},
    )
    return [line.split() for line in output.splitlines()]


class TimeZones(unittest.TestCase):
    def assert_agreement(self, directory):
        expected = expected_windows()
        self.assertGreater(len(expected), 300 * len(UNITS))
        reported = reported_windows(expected, directory)
        differences = [
            f"{name} {unit} at {second}: {ours} is not {theirs}"
            for ((name, unit), windows), line in zip(expected.items(), reported, strict=True)
            for (second, theirs), ours in zip(windows.items(), line, strict=True)
            if ours != theirs
        ]
        self.assertEqual(differences[:10], [])

    def test_windows_agree_with_zoneinfo_in_every_zone(self):
        self.assert_agreement(DIRECTORY)

    def test_slim_files_give_the_same_windows(self):
        zic = shutil.which("zic", path=f"{os.environ['PATH']}:/usr/sbin")
        if not zic:
            self.skipTest("zic is not installed")
        with tempfile.TemporaryDirectory() as slim:
            subprocess.run([zic, "-b", "slim", "-d", slim, DIRECTORY / "tzdata.zi"], check=True)
            self.assert_agreement(slim)

    def assert_day(self, name, start, end):
        first, last = (int(datetime.fromisoformat(text).timestamp()) for text in (start, end))
        reported = reported_windows({(name, "day"): [first, last - 1]})
        self.assertEqual(reported, [[f"{first}-{last}"] * 2])

    def test_a_day_whose_midnight_is_skipped_starts_at_one(self):
        self.assert_day("America/Sao_Paulo", "2018-11-04T01:00-02:00", "2018-11-05T00:00-02:00")

    def test_a_day_whose_midnight_comes_twice_starts_at_the_first(self):
        self.assert_day("America/Havana", "2023-11-05T00:00-04:00", "2023-11-06T00:00-05:00")
        self.assert_day("America/St_Johns", "2010-11-07T00:00-02:30", "2010-11-08T00:00-03:30")

    def test_a_skipped_date_has_no_window(self):
        self.assert_day("Pacific/Apia", "2011-12-29T00:00-10:00", "2011-12-31T00:00+14:00")
        self.assert_day("Pacific/Apia", "2011-12-31T00:00+14:00", "2012-01-01T00:00+14:00")
