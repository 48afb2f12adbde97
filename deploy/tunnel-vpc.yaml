# A Cloudflare Tunnel with no public hostname, for a Workers VPC binding. docs/clusters.md has the steps.
apiVersion: v1
kind: Namespace
metadata:
  # Not the namespace of the runs, where edgepool's token could mount the tunnel's token into a pod.
  name: edgepool-tunnel
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: vpc-tunnel
  namespace: edgepool-tunnel
spec:
  replicas: 2
  selector:
    matchLabels: { app: vpc-tunnel }
  template:
    metadata:
      labels: { app: vpc-tunnel }
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: cloudflared
          image: cloudflare/cloudflared:latest
          # Workers VPC needs QUIC, and so outbound UDP to port 7844.
          args: [tunnel, --no-autoupdate, --metrics, "0.0.0.0:2000", --protocol, quic, run]
          env:
            - name: TUNNEL_TOKEN
              valueFrom:
                secretKeyRef: { name: vpc-tunnel, key: token }
          livenessProbe:
            httpGet: { path: /ready, port: 2000 }
            initialDelaySeconds: 10
          securityContext: { allowPrivilegeEscalation: false, capabilities: { drop: [ALL] } }
