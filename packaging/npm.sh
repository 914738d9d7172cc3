#!/usr/bin/env bash
# Usage: npm.sh VERSION EPOCH_MS PORTABLE_SCRIPT...
#
# Compiles the TypeScript library in build/js, with the modules that come
# from the build, and packs it into build/idgen-VERSION.tgz.
set -euo pipefail

version=$1
epoch_ms=$2
export npm_config_update_notifier=false npm_config_loglevel=error

rm -rf build/js
cp -r src/js build/js
install -D -m 644 -t build/js/dist "${@:3}"
cd build/js

cat >src/epoch.ts <<END
/** The Unix millisecond from which IDs count. It must be that of the database. */
export const EPOCH_MS: number = $epoch_ms;
END
for script in dist/*.sql; do
	cat >"src/$(basename "$script" .sql).ts" <<END
/** One SQL statement that installs or upgrades the portable edition. */
export const portableSql: string = $(node -p 'JSON.stringify(fs.readFileSync(process.argv[1], "utf8"))' "$script");
END
done

npm pkg set "version=$version"
npm install --no-audit --no-fund --ignore-scripts >/dev/null
node_modules/.bin/tsc
npm pack --pack-destination ..
