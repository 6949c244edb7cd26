apiVersion: v2
name: berth
description: Node-local volumes with real size limits, on the filesystem that a node already has
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.32.0-0"
keywords: [csi, storage, local]
