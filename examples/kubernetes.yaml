# The engine beside your call controller, one pair to a node. See docs/deployment.md.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: calls
spec:
  selector:
    matchLabels: {app: calls}
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  template:
    metadata:
      labels: {app: calls}
    spec:
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      # The drain timeout, and a minute to flush callbacks.
      terminationGracePeriodSeconds: 1860
      automountServiceAccountToken: false
      # Declared here so that Kubernetes stops it last: it must serve the calls that the engine is draining.
      initContainers:
        - name: controller
          image: registry.example.com/your-controller:1
          restartPolicy: Always
          ports:
            - {name: http, containerPort: 3000}
          env:
            - {name: ENGINE_URL, value: "http://127.0.0.1:8080"}
          envFrom:
            - secretRef: {name: media-proxy}
      containers:
        - name: engine
          image: registry.example.com/media-proxy:0.1.0
          ports:
            - {name: webrtc, containerPort: 7880, protocol: UDP}
          env:
            - {name: MEDIA_PROXY_MEDIA_IP, value: 0.0.0.0}
            - name: MEDIA_PROXY_PUBLIC_IP
              valueFrom:
                fieldRef: {fieldPath: status.hostIP}
            - {name: MEDIA_PROXY_CALLBACK_URL, value: "http://127.0.0.1:3000"}
            - {name: MEDIA_PROXY_DRAIN_TIMEOUT, value: 30m}
            - {name: MEDIA_PROXY_LOG_FORMAT, value: json}
          envFrom:
            - secretRef: {name: media-proxy}
          # No CPU limit: a throttled container stops for tens of milliseconds, and every call hears it.
          resources:
            requests: {cpu: "2", memory: 1Gi}
            limits: {memory: 4Gi}
          livenessProbe:
            httpGet: {host: 127.0.0.1, port: 8080, path: /healthz}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {host: 127.0.0.1, port: 8080, path: /readyz}
            periodSeconds: 2
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
---
apiVersion: v1
kind: Service
metadata:
  name: calls
spec:
  selector: {app: calls}
  ports:
    - {name: http, port: 80, targetPort: 3000}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: calls
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: calls}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: calls
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: calls}
  minReplicas: 2
  maxReplicas: 20
  metrics:
    # Below the load at which the engine refuses callers, so that a new node has time to start.
    - type: ContainerResource
      containerResource:
        name: cpu
        container: engine
        target: {type: Utilization, averageUtilization: 45}
  behavior:
    scaleDown:
      stabilizationWindowSeconds: 900
