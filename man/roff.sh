#!/bin/sh
# roff.sh SCDOC SOURCE: prints a man page.
#
# scdoc turns hyphenation off before .TH, which turns it on again, and then names that a reader
# would search for or copy are split.
set -eu
page=$("$1" <"$2")
printf '%s\n' "$page" | sed '/^\.TH /a\
.nh'
