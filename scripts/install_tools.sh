#!/bin/sh
# Installs the programs that pip cannot.
#   install_tools.sh java     Java 17 or later, for TorchServe
#   install_tools.sh tests    curl, ffmpeg, Chromium, mediamtx and mosquitto, for the tests
#   install_tools.sh firefox  Firefox and its driver, for the slow tests of the page
set -eu

have() { command -v "$1" >/dev/null 2>&1; }

apt_install() {
  have apt-get || return 1
  as_root=
  if [ "$(id -u)" != 0 ]; then
    have sudo || return 1
    as_root=sudo
  fi
  echo "Installing $*"
  $as_root apt-get update -qq &&
    $as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@" >/dev/null
}

have_java() {
  version=$("${JAVA_HOME:+$JAVA_HOME/bin/}java" -version 2>&1 | sed -n 's/.*version "\([0-9]*\).*/\1/p')
  [ "${version:-0}" -ge 17 ]
}

# Installing Debian's package would start a broker at every boot. So only the libraries that it
# needs are installed, and the program is unpacked into .tools.
unpack_mosquitto() {
  have apt-cache || return 1
  apt_install libmosquitto1 || return 1 # first, since it also brings the package lists up to date
  for library in $(apt-cache depends mosquitto | sed -n 's/^ *Depends: \(lib.*\)/\1/p'); do
    dpkg-query -W -f '${Status}' "$library" 2>/dev/null | grep -q 'ok installed' ||
      apt_install "$library" || return 1
  done
  scratch=$(mktemp -d)
  (cd "$scratch" && apt-get download -qq mosquitto 2>/dev/null && dpkg-deb -x mosquitto_*.deb .) &&
    mkdir -p .tools/bin && cp "$scratch/usr/sbin/mosquitto" .tools/bin/
  rm -rf "$scratch"
  [ -x .tools/bin/mosquitto ]
}

case $1 in
java)
  have_java || apt_install default-jre-headless || true
  have_java || {
    echo "TorchServe needs Java 17 or later. Install one and put it on PATH, or set JAVA_HOME:" >&2
    echo "  apt-get install openjdk-17-jre-headless    or    brew install openjdk@17" >&2
    exit 1
  }
  ;;
tests)
  for tool in curl ffmpeg openssl; do
    have $tool || apt_install $tool || { echo "The tests need $tool. Install it and try again." >&2; exit 1; }
  done
  have chromium || apt_install chromium || echo "No Chromium: the preview page's test will be skipped."
  have mediamtx || [ -x .tools/bin/mediamtx ] ||
    { have micromamba && micromamba create -y -q -p "$PWD/.tools" -c conda-forge mediamtx; } ||
    echo "No mediamtx: the RTSP tests will be skipped. It is on conda-forge."
  have mosquitto || .tools/bin/mosquitto -h 2>/dev/null | grep -q version || unpack_mosquitto ||
    echo "No mosquitto: the MQTT tests will be skipped."
  ;;
firefox)
  { have firefox-esr || apt_install firefox-esr; } && {
    have geckodriver || [ -x .tools/bin/geckodriver ] || {
      have micromamba && micromamba create -y -q -p "$PWD/.tools/gecko" -c conda-forge geckodriver &&
        mkdir -p .tools/bin && ln -sf ../gecko/bin/geckodriver .tools/bin/
    }
  } || echo "No firefox-esr, or no geckodriver (it is on conda-forge): the Firefox tests will be skipped."
  ;;
esac
