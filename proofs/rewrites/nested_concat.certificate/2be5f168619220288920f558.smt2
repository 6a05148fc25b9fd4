; What was simplified in the meaning of Concat.
; `unsat` shows: A*-1 = - A and 0 + A = A and i0 + (- A) = i0 - A
(set-logic ALL)
(declare-fun n1 () Int)
(assert (>= n1 1))
(assert (<= n1 9223372036854775807))
(declare-fun n2 () Int)
(assert (>= n2 1))
(assert (<= n2 9223372036854775807))
(declare-fun i1 () Int)
(assert (and (<= 0 i1) (< i1 (+ n1 n2))))
(define-fun t1 () Int (* (- 1) n1))
(assert (not (and (= (* n1 (- 1)) t1) (and (= (+ 0 n1) n1) (= (+ i1 t1) (+ (* (- 1) n1) i1))))))
(check-sat)
