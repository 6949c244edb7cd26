{{/* The driver's flags for a map of pools. */}}
{{- define "berth.poolArgs" -}}
{{- range $name, $pool := . }}
{{- if $pool }}
- {{ printf "--pool=%s=%s" $name (clean $pool.path) | quote }}
{{- if hasKey $pool "headroom" }}
- {{ printf "--headroom=%s=%s" $name (toJson $pool.headroom | trimAll "\"") | quote }}
{{- end }}
{{- if dig "ownDisk" (ne (clean $pool.path) "/var/lib/berth") $pool }}
- {{ printf "--own-disk=%s" $name | quote }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}

{{/*
The host directories to mount for a map of pools, as a JSON list.

A mount of a directory below a disk's mount point would never see a disk that is mounted late, and
kubelet would create that directory on the node's own disk. A path's top directory is never below one.
*/}}
{{- define "berth.poolMounts" -}}
{{- $mounts := list }}
{{- range $name, $pool := . }}
{{- if $pool }}
{{- $path := clean $pool.path }}
{{- $mount := $pool.hostMount | default (eq $path "/var/lib/berth" | ternary $path (regexFind "^/[^/]+" $path)) | clean }}
{{- if not (hasPrefix (print $mount "/") (print $path "/")) }}
{{- fail (printf "pool %q: hostMount %s must be %s or a directory above it" $name $mount $path) }}
{{- end }}
{{- if has $mount (list "/bin" "/dev" "/etc" "/lib" "/lib64" "/proc" "/sbin" "/sys" "/usr") }}
{{- fail (printf "pool %q: mounting %s would hide the driver's own files: set the pool's hostMount to its disk's mount point" $name $mount) }}
{{- end }}
{{- $mounts = append $mounts $mount }}
{{- end }}
{{- end }}
{{- if not $mounts }}
{{- fail "no pool is left: give at least one, such as pools.default.path=/var/lib/berth" }}
{{- end }}
{{- $mounts | uniq | toJson }}
{{- end }}
