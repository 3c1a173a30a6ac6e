# The uplink on every node, and the hub. Apply daemonset.yaml first, with --uplink-user=64900 among the agent's args. Set
# `image` to your build of Containerfile.fleet, and --nats to your server. docs/hub.md has the rest.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: trace-gpu-uplink
  namespace: trace-gpu
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: trace-gpu-uplink
  template:
    metadata:
      labels:
        app.kubernetes.io/name: trace-gpu-uplink
    spec:
      automountServiceAccountToken: false
      nodeSelector:
        kubernetes.io/os: linux
        kubernetes.io/arch: amd64
      tolerations:
        - operator: Exists
      initContainers:
        # The kubelet makes a hostPath root's.
        - name: own-folders
          image: trace-gpu-fleet:0.1.0
          command: ["chown", "-R", "64900", "/var/lib/trace-gpu-uplink", "/etc/trace-gpu/uplink"]
          securityContext:
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              add: [CHOWN, DAC_READ_SEARCH]
          volumeMounts:
            - {name: state, mountPath: /var/lib/trace-gpu-uplink}
            - {name: identity, mountPath: /etc/trace-gpu/uplink}
      containers:
        - name: uplink
          image: trace-gpu-fleet:0.1.0
          args: ["uplink", "--nats=nats://nats.trace-gpu:4222", "--tls=/etc/trace-gpu/uplink", "--host=$(NODE_NAME)"]
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
          resources:
            requests: {cpu: 1m, memory: 16Mi}
            limits: {memory: 512Mi}
          securityContext:
            runAsUser: 64900
            runAsGroup: 64900
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            seccompProfile:
              type: RuntimeDefault
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: store, mountPath: /var/lib/trace-gpu, readOnly: true}
            - {name: state, mountPath: /var/lib/trace-gpu-uplink}
            - {name: identity, mountPath: /etc/trace-gpu/uplink, readOnly: true}
      volumes:
        - name: store
          hostPath: {path: /var/lib/trace-gpu, type: DirectoryOrCreate}
        - name: state
          hostPath: {path: /var/lib/trace-gpu-uplink, type: DirectoryOrCreate}
        # A Secret would give every node the keys of all.
        - name: identity
          hostPath: {path: /etc/trace-gpu/uplink, type: Directory}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: trace-gpu-hub
  namespace: trace-gpu
spec:
  replicas: 1
  strategy:
    type: Recreate
  selector:
    matchLabels:
      app.kubernetes.io/name: trace-gpu-hub
  template:
    metadata:
      labels:
        app.kubernetes.io/name: trace-gpu-hub
    spec:
      automountServiceAccountToken: false
      securityContext:
        fsGroup: 64900
      containers:
        # Its pages stay on the pod's loopback: kubectl -n trace-gpu port-forward deploy/trace-gpu-hub 9465
        - name: hub
          image: trace-gpu-fleet:0.1.0
          args: ["hub", "--config=/etc/trace-gpu/hub/hub.toml", "--tls=/etc/trace-gpu/hub"]
          resources:
            requests: {cpu: 500m, memory: 1Gi}
          securityContext:
            runAsUser: 64900
            runAsGroup: 64900
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            seccompProfile:
              type: RuntimeDefault
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: identity, mountPath: /etc/trace-gpu/hub, readOnly: true}
      volumes:
        # The folder `hub` of make-fleet-identities, and a hub.toml that names NATS and the database.
        - name: identity
          secret: {secretName: trace-gpu-hub, defaultMode: 0440}
