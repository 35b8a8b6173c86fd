# Routers speak only TLS to clients, with the Secret pando-tls, and follow its changes without a
# restart. List it after `monitoring`, whose scrapes it changes.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target:
      kind: Deployment
      labelSelector: app.kubernetes.io/component=router
    patch: |-
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: pando-router}
      spec:
        template:
          spec:
            containers:
              - name: router
                env:
                  - {name: PANDO_TLS_CERT, value: /tls/tls.crt}
                  - {name: PANDO_TLS_KEY, value: /tls/tls.key}
                readinessProbe:
                  httpGet: {scheme: HTTPS}
                livenessProbe:
                  httpGet: {scheme: HTTPS}
                volumeMounts:
                  - {name: tls, mountPath: /tls, readOnly: true}
            volumes:
              - name: tls
                secret: {secretName: pando-tls}
  - target: {kind: Service, name: pando|pando-status}
    patch: |-
      - {op: replace, path: /spec/ports/0/appProtocol, value: https}
      - {op: remove, path: /spec/ports/1/appProtocol}
  - target: {kind: PodMonitor}
    patch: |-
      - op: replace
        path: /spec/podMetricsEndpoints
        value:
          - port: http
            path: /metrics
            interval: 15s
            relabelings:
              - sourceLabels: [__meta_kubernetes_pod_container_name]
                regex: worker
                action: keep
          - port: http
            path: /metrics
            interval: 15s
            scheme: https
            tlsConfig:
              serverName: pando.pando.svc
              ca:
                secret: {name: pando-tls, key: ca.crt}
            relabelings:
              - sourceLabels: [__meta_kubernetes_pod_container_name]
                regex: router
                action: keep
