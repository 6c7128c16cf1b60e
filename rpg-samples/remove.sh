#!/usr/bin/qsh
# shellcheck shell=sh source-path=SCRIPTDIR
# Deletes what setup.sh created, with the events in its outbox, and nothing else.
# Run it in Qshell. It also clears a setup that failed, and can be run again.
set -eu
PATH=/usr/bin:/bin
here=$(cd "$(dirname "$0")" && pwd)
. "$here/common.sh"

[ $# -eq 1 ] || die "usage: qsh remove.sh LIBRARY"
library=$(system_name "$1")
folder=/QSYS.LIB/$library.LIB
exists "$library/OUTBOXSET" '*FILE' || die "setup.sh did not create $library: nothing was deleted"

# delete COMMAND TYPE NAME...
delete() {
  command=$1 type=$2
  shift 2
  for object in "$@"; do
    if exists "$library/$object" "$type"; then cl "$command $library/$object"; fi
  done
}

# CHKOBJ can't see an external procedure, so a missing one is no failure.
for procedure in OUTBOX_WRITE OUTBOX_WRITE_NO_COMMIT; do
  drop="DROP SPECIFIC PROCEDURE $library.$procedure RESTRICT"
  system "RUNSQL SQL('$drop') COMMIT(*NONE) NAMING(*SQL)" >/dev/null 2>&1 || true
done
delete DLTPGM '*PGM' ORDINLINE ORDSHIP ORDHOLD ORDHOLDC ORDLINES ORDCANCEL ORDPAID DAYEND OUTBOXADD
delete DLTBNDDIR '*BNDDIR' OUTBOX
delete DLTSRVPGM '*SRVPGM' OUTBOX
delete DLTMOD '*MODULE' OUTBOX
# DLTF stops at someone's view or index, which DROP TABLE would take along.
delete DLTF '*FILE' OUTBOXPEND OUTBOXOPEN INBOXPEND INBOXAGE INBOXKEY INBOXROW
delete DLTF '*FILE' INBOXEVT INBOXOFF INBOXSEEN INBOXDLQ INBOXVER
delete DLTF '*FILE' OUTBOXEVT OUTBOXLSE OUTBOXBAT OUTBOXDLQ OUTBOXVER ORDERLINES ORDERS

if exists "$library/OUTBOXSRC" '*FILE'; then
  members=$(ls "$folder/OUTBOXSRC.FILE")
  for entry in $members; do
    case ${entry%.MBR} in
      OUTBOX | OUTBOXH | OUTBOXBND | OUTBOXADD | FAIL | DAYEND | \
        ORDINLINE | ORDSHIP | ORDHOLD | ORDHOLDC | ORDLINES | ORDCANCEL | ORDPAID)
        cl "RMVM FILE($library/OUTBOXSRC) MBR(${entry%.MBR})" ;;
    esac
  done
  members=$(ls "$folder/OUTBOXSRC.FILE")
  [ -n "$members" ] || cl "DLTF $library/OUTBOXSRC"
fi

# The system refuses this while any other table is journaled here.
delete DLTJRN '*JRN' QSQJRN
objects=$(ls "$folder")
for entry in $objects; do
  case $entry in
    OBXRCV[0-9][0-9][0-9][0-9].JRNRCV)
      cl "DLTJRNRCV $library/${entry%.JRNRCV} DLTOPT(*IGNINQMSG)" ;;
  esac
done

profiles=$(ls "$folder/OUTBOXSET.FILE")
for entry in $profiles; do
  profile=${entry%.MBR}
  if exists "QSYS/$profile" '*USRPRF'; then cl "DLTUSRPRF $profile OWNOBJOPT(*NODLT)"; fi
  cl "RMVM FILE($library/OUTBOXSET) MBR($profile)"
done

objects=$(ls "$folder")
others=
for entry in $objects; do
  case $entry in
    # The system adds these catalog views to a library with its first constraint.
    OUTBOXSET.FILE | SYSCST.FILE | SYSKEYCST.FILE | SYSCSTCOL.FILE | SYSCSTDEP.FILE | \
      SYSREFCST.FILE | SYSCHKCST.FILE) ;;
    *) others="$others
$entry" ;;
  esac
done
[ -z "$others" ] || die "$library stays, because it holds more than OUTBOXSET:$others"
cl "DLTLIB $library"
echo Done.
