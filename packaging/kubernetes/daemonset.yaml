# The agent on every node. Set `image` to your build of the Containerfile beside this file.
apiVersion: v1
kind: Namespace
metadata:
  name: trace-gpu
  labels:
    # Of the Pod Security Standards, only this one allows hostPID and a hostPath.
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: trace-gpu-agent
  namespace: trace-gpu
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: trace-gpu
  updateStrategy:
    rollingUpdate:
      maxUnavailable: 10%
  template:
    metadata:
      labels:
        app.kubernetes.io/name: trace-gpu
    spec:
      hostPID: true
      automountServiceAccountToken: false
      nodeSelector:
        kubernetes.io/os: linux
        kubernetes.io/arch: amd64
      tolerations:
        - operator: Exists
      containers:
        - name: agent
          image: trace-gpu:0.1.0
          args: ["agent", "--listen=:9464", "--host=$(NODE_NAME)"]
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
          ports:
            - name: metrics
              containerPort: 9464
          livenessProbe:
            httpGet:
              path: /healthz
              port: metrics
            initialDelaySeconds: 60
            periodSeconds: 30
            timeoutSeconds: 5
          resources:
            requests:
              cpu: 10m
              memory: 128Mi
            limits:
              memory: 2Gi
          securityContext:
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            seccompProfile:
              type: RuntimeDefault
            # The default profiles of both keep a container from reading other processes' /proc.
            appArmorProfile:
              type: Unconfined
            seLinuxOptions:
              type: spc_t
            capabilities:
              drop: [ALL]
              # docs/security.md says what each is for. The systemd unit grants the same.
              add: [BPF, PERFMON, SYS_PTRACE, DAC_READ_SEARCH, CHECKPOINT_RESTORE, SYSLOG, SETUID, SETGID, KILL, SYS_RESOURCE, IPC_LOCK, SYS_ADMIN, SYS_CHROOT]
          volumeMounts:
            - name: store
              mountPath: /var/lib/trace-gpu
      volumes:
        - name: store
          hostPath:
            path: /var/lib/trace-gpu
            type: DirectoryOrCreate
