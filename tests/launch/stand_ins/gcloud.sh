# A stand-in for gcloud, which hands each call to fake_cloud.py. Python starts ten times slower.
printf '%s\0' "$PPID" "$PWD" "$@" >"$FAKE_CLOUD/call-$$"
exec 3<>"/dev/tcp/127.0.0.1/$FAKE_CLOUD_PORT" || exit
echo $$ >&3
read -r code <&3 || exit
IFS= read -r -d '' text <&3
printf %s "$text" >&$((code ? 2 : 1))
exit "$code"
