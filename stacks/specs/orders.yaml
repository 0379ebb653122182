openapi: 3.0.3
info: {title: Orders, description: Looks up and cancels orders., version: "1.0"}
paths:
  /orders/{id}:
    parameters:
      - {name: id, in: path, required: true, schema: {type: string}}
    get:
      operationId: get_order
      summary: Gives an order's status.
      responses: {"200": {description: The order.}}
    delete:
      operationId: cancel_order
      summary: Cancels an order.
      responses: {"204": {description: It is cancelled.}}
