# A dynamic configuration for Traefik's file provider. Traefik asks `ratemap serve` about each
# request, and passes a refusal on to the client. Put 127.0.0.1 in trusted_proxies.
http:
  routers:
    app:
      rule: PathPrefix(`/`)
      middlewares: [ratemap]
      service: app
  middlewares:
    ratemap:
      forwardAuth:
        address: http://127.0.0.1:8080/auth?host=forwarded
        trustForwardHeader: false
  services:
    app:
      loadBalancer:
        servers:
          - url: http://127.0.0.1:3000
